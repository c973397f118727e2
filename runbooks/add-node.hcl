description = "Make a new machine a server or an agent of an RKE2 cluster"

variable "node" {
  type        = string
  description = "The machine. Its group and its cluster in the inventory say what it becomes"

  validation {
    condition     = contains(concat(groups.servers, try(groups.agents, [])), var.node)
    error_message = "Name a host of the group servers or agents, and with --cluster, one of that cluster."
  }
}

variable "labels" {
  type        = map(string)
  default     = {}
  description = "Labels for its Node"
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

locals {
  # The cluster is asked through its other servers, since this one may be empty or down.
  servers = [for name in groups.servers : name if name != var.node && hosts[name].cluster == hosts[var.node].cluster]
}

guard "etcd_healthy" {
  on_any = local.servers
}

# Joining for the first time is rejoining with nothing to forget.
step "runbook" "join" {
  source = "rejoin-node"
  vars = {
    node              = [var.node]
    labels            = var.labels
    nameservers       = var.nameservers
    nfs_options       = var.nfs_options
    nfs_storage_class = var.nfs_storage_class
    artifacts         = var.artifacts
  }
}
