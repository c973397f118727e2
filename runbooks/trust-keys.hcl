description = "Put unknown and changed SSH keys on record, each on proof or on your word"

# The Proxmox nodes go first, since the proof for a VM comes through its node.
step "host_key" "proxmox" {
  on         = try(groups.proxmox, [])
  within     = "1s"
  on_failure = "continue"
}

step "host_key" "others" {
  on         = [for name in groups.all : name if !contains(try(groups.proxmox, []), name)]
  within     = "1s"
  on_failure = "continue"
}
