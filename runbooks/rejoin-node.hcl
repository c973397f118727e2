description = "Bring rebuilt nodes back into their RKE2 cluster, under their old names"

variable "node" {
  type        = list(string)
  description = "The nodes, all of one cluster. Name all that were rebuilt"

  validation {
    condition     = length(var.node) > 0 && alltrue([for name in var.node : contains(concat(groups.servers, try(groups.agents, [])), name)])
    error_message = "Name hosts of the groups servers and agents, and with --cluster, of that cluster."
  }

  validation {
    condition     = length(distinct([for name in var.node : hosts[name].cluster if can(hosts[name])])) <= 1
    error_message = "The nodes are of several clusters. Rejoin one cluster at a time."
  }
}

variable "nameservers" {
  type        = list(string)
  default     = null
  description = "DNS servers to give a node first; by default its own stay"
}

variable "nfs_options" {
  type        = list(string)
  default     = []
  description = "Mount options that the NFS server needs, such as nfsvers=4.1"
}

variable "nfs_storage_class" {
  type        = string
  default     = null
  description = "The StorageClass to put them on; by default they go in the node's nfsmount.conf"
}

variable "artifacts" {
  type        = string
  default     = null
  description = "A folder on this machine to install RKE2 from, for nodes with no internet"
}

variable "labels" {
  type        = map(string)
  default     = {}
  description = "Labels for the Nodes, besides those that they had"
}

locals {
  # Questions about the cluster go to whichever of this node's servers answers.
  first = var.node[0]
}

step "host_key" "key" {
  on     = var.node
  within = "2m"
}

step "dns" "resolvers" {
  on          = var.node
  when        = var.nameservers != null
  nameservers = var.nameservers
  probe       = var.artifacts == null ? "get.rke2.io" : null
  verify      = var.artifacts == null
}

step "swap_off" "swap" {
  on = var.node
}

# What volumes need comes before the join, so that the first pods can mount theirs.
step "nfs_options" "nfs" {
  on            = var.node
  batch         = 1
  options       = var.nfs_options
  in            = var.nfs_storage_class == null ? "nfsmount.conf" : "storage_class"
  storage_class = var.nfs_storage_class

  before "command" {
    when    = var.nameservers == null && var.artifacts == null
    run     = "getent hosts get.rke2.io >/dev/null"
    message = "${host.name} cannot resolve get.rke2.io. Run the runbook afresh with --var nameservers=ADDRESS, or with --var artifacts=FOLDER if it has no internet."
  }
}

check "longhorn_healthy" "longhorn" {
  on       = local.first
  severity = "info"
}

group "iscsi" {
  on   = var.node
  when = try(check.longhorn.hosts[local.first].installed, true)

  step "command" "package_name" {
    run       = "if command -v dnf >/dev/null; then echo iscsi-initiator-utils; else echo open-iscsi; fi"
    read_only = true
  }

  step "package" "initiator" {
    name        = step.package_name.stdout
    allow_stale = true # any version serves, and a recovery must not wait for somebody's repository
  }

  step "service" "iscsid" {
    name    = "iscsid"
    state   = "running"
    enabled = true
  }
}

# All are forgotten before any joins: etcd admits no member while another is down.
step "rke2_forget" "forget" {
  on    = var.node
  batch = 1
}

step "rke2_install" "install" {
  on        = var.node
  artifacts = var.artifacts
}

step "rke2_join" "join_server" {
  on     = var.node
  when   = contains(host.groups, "servers")
  batch  = 1
  labels = var.labels
}

step "rke2_join" "join_agent" {
  on     = var.node
  when   = !contains(host.groups, "servers")
  labels = var.labels
}

step "longhorn_disk" "disk" {
  on      = var.node
  batch   = 1
  rebuilt = var.node
}

# Pods that waited for these nodes are on none yet. Others may be unwell for reasons of their own.
check "pods_ready" "placed" {
  on       = local.first
  wait     = "1m"
  severity = "warning"
  fix      = "If other nodes were rebuilt too: belay run recover-cluster"
}

check "pods_ready" "mounts" {
  on      = var.node
  on_node = true
  wait    = "5m"
  fix     = "If an NFS volume does not mount: belay run rejoin-node --var node=${join(",", var.node)} --var nfs_options=OPTION"
}

step "pvcs_bound" "claims" {
  on = local.first
}

step "longhorn_healthy" "replicas" {
  on      = local.first
  within  = "2h"
  timeout = "2h10m"
}
