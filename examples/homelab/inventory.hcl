# Copy this folder, and put your own hosts here. What is left out comes from ~/.ssh/config and
# the agent, as it would for `ssh NAME`.

defaults {
  user = "ops"
  sudo = true
}

host "pve1" {
  address = "192.0.2.11"
  user    = "root"
  groups  = ["proxmox"]
}

host "server-1" {
  address = "192.0.2.21"
  groups  = ["servers"]
  cluster = "prod"
}

host "worker-1" {
  address = "192.0.2.31"
  jump    = "pve1"
  groups  = ["agents"]
  cluster = "prod"
  vars    = { vmid = 201 }
}

# Values for the variables of any runbook, the built-in ones too.
vars = {
  nameservers = ["192.0.2.53", "192.0.2.54"]
}
