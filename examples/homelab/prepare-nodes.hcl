# belay plan prepare-nodes.hcl     shows what it would change
# belay run prepare-nodes.hcl      changes it, one node at a time

description = "Make fresh machines fit to run Kubernetes"

variable "nodes" {
  type        = list(string)
  default     = ["servers", "agents"]
  description = "Hosts or groups to prepare"
}

variable "nameservers" {
  type        = list(string)
  description = "The site's DNS servers"
}

variable "probe" {
  type        = string
  default     = "get.rke2.io"
  description = "A name that the nodes must be able to resolve"
}

group "node" {
  on    = var.nodes
  batch = 1

  step "dns" "resolvers" {
    nameservers = var.nameservers
    probe       = var.probe
  }

  step "runbook" "swap" {
    source = "disable-swap"
    vars   = { hosts = [host.name] }
  }

  step "package" "storage" {
    names = ["nfs-common", "open-iscsi"]

    before "command" {
      run       = "df --output=pcent / | tail -n 1 | tr -dc 0-9"
      condition = tonumber(self.stdout) < 90
      message   = "The root disk is nearly full."
    }
  }

  step "file" "motd" {
    path    = "/etc/motd"
    content = "${host.name} is a Kubernetes node. Drain it before you reboot it.\n"
  }
}

step "command" "kernel" {
  on        = var.nodes
  run       = "uname -r"
  read_only = true
}

output "kernels" {
  value = { for name, result in step.kernel.hosts : name => result.stdout }
}
