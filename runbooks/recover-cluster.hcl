description = "Find the nodes that were recreated empty, and bring them back into the cluster"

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

variable "rebuilt" {
  type        = list(string)
  default     = []
  description = "Nodes that were rebuilt too, although they have joined again"
}

locals {
  nodes     = concat(groups.servers, try(groups.agents, []))
  seen      = { for name, node in step.survey.hosts : name => node if node.status == "ok" }
  surveyed  = [for name in groups.all : name if can(local.seen[name])] # a map is in the order of its keys
  recreated = [for name in local.surveyed : name if local.seen[name].recreated || contains(var.rebuilt, name)]
  stale     = [for name in local.surveyed : name if local.seen[name].stale_password]
  silent    = distinct(flatten([for node in local.seen : node.unread]))
}

step "host_key" "keys" {
  on         = local.nodes
  on_failure = "continue"
}

step "rke2_node" "survey" {
  on         = local.nodes
  on_failure = "continue"
}

step "assert" "survivor" {
  condition = anytrue([for node in local.seen : node.survivor != ""])
  message   = length(local.silent) > 0 || length(local.seen) == 0 ? "No server that answered has the cluster's data, but some did not answer, and they may. Bring those up before anything else." : <<-END
    No server has survived, so there is nothing to join. The cluster can be restored from
      1. an etcd snapshot that was kept off the servers, and
      2. the server token that was in force when it was taken:
    belay run restore-etcd --var server=SERVER --var snapshot=FILE --var token_file=FILE
    Lacking either, only a backup of a server's VM or a new cluster remains.
  END
}

step "assert" "quorum" {
  condition = anytrue([for node in local.seen : node.quorum])
  message   = "etcd has no quorum, so nothing can join. If servers are only stopped: belay run recover-power-loss. If half of them are gone for good, see: belay describe restore-etcd, or to keep a survivor's data, belay describe etcd_reset"
}

# Of a node that is a member, this removes only the password that is not its own.
step "rke2_forget" "passwords" {
  on   = local.stale
  when = length(local.stale) > 0
}

step "runbook" "rejoin" {
  when   = length(local.recreated) > 0
  source = "rejoin-node"
  vars = {
    node              = local.recreated
    nameservers       = var.nameservers
    nfs_options       = var.nfs_options
    nfs_storage_class = var.nfs_storage_class
    artifacts         = var.artifacts
  }
}

check "etcd_healthy" "etcd" {
  all_healthy = true
  wait        = "1m"
}

check "node_ready" "nodes" {
  on = local.nodes
}

check "pods_ready" "pods" {
  wait = "5m"
  fix  = "If an NFS volume does not mount: belay run rejoin-node --var node=NODE,NODE --var nfs_options=OPTION, for all that were rebuilt"
}

check "longhorn_healthy" "longhorn" {
  fix = "For a rebuilt node that has joined, but whose disk is not ready: belay run rejoin-node --var node=NODE"
}

check "proxmox_capacity" "crowding" {
  when     = can(groups.proxmox)
  severity = "warning"
  fix      = "belay run spread-vms"
}

output "rejoined" {
  description = "The nodes that had been recreated"
  value       = local.recreated
}
