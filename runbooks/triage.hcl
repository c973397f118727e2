description = "Find out what is wrong and what to type next; change nothing"

variable "probe" {
  type        = string
  default     = "get.rke2.io"
  description = "A name that every node should resolve"
}

variable "nameservers" {
  type        = list(string)
  default     = null
  description = "DNS servers to advise; by default those that the cluster's working nodes agree on"
}

variable "nfs_options" {
  type        = list(string)
  default     = null
  description = "NFS mount options to advise for rebuilt nodes; by default those that the others agree on"
}

# Subjects are given as sets, so that hosts are reported in the inventory's order and not by name.

# First the facts. A host that is down or not trusted is dialled once, and unknown from then on.

check "command" "login" {
  on  = "all"
  run = "true"
  fix = "belay hosts"
}

check "host_key" "key" {
  on       = toset([for name, login in check.login.hosts : name if login.status == "unknown"])
  severity = "info"
}

check "rke2_node" "rke2" {
  on = toset(local.nodes)
}

check "dns_resolves" "lookup" {
  on   = toset(local.nodes)
  name = var.probe
  gate = false
}

check "proxmox_tasks" "tasks" {
  on_any    = local.proxmox
  when      = length(local.proxmox) > 0
  types     = ["qmdestroy", "vzdestroy"]
  severity  = "warning"
  condition = length(self.tasks) + length(self.unread) == 0
  message = join("; ", concat(
    [for user, tasks in { for task in self.tasks : task.user => task... } :
      "in the last day ${user} destroyed ${length(tasks) == 1 ? "the guest" : "the guests"} ${join(", ", tasks[*].id)}, last at ${reverse(tasks)[0].started}"
    ],
    [for node in self.unread : "what was destroyed on ${node} is unknown"],
  ))
}

# The same answers serve the check "pods" below.
check "pods_ready" "mounts" {
  on       = toset([for name in local.clusters : name if anytrue([for other, node in local.read : node.quorum if hosts[other].cluster == hosts[name].cluster])])
  severity = "info"
}

check "nfs_options" "nfs" {
  on     = toset([for name, node in local.read : name if node.joined && length(local.rebuilt) + length(local.nfs_fails) > 0])
  in     = "nfsmount.conf"
  expect = "possible"
}

check "terraform_roots" "terraform" {}

locals {
  members = distinct(concat(try(groups.servers, []), try(groups.agents, [])))
  nodes   = [for name in local.members : name if can(check.login.hosts[name])] # within --limit
  proxmox = [for name in distinct(concat(local.up, keys(check.login.hosts))) : name if contains(try(groups.proxmox, []), name)]
  up      = [for name in groups.all : name if try(check.login.hosts[name].status, "") == "ok"]

  terraform = length(local.proxmox) > 0 && length(check.terraform.hosts["local"].names) > 0

  untrusted = { for name, key in check.key.hosts : name => key if key.status == "failed" }
  rekeyed   = [for name, key in local.untrusted : name if key.recorded && key.proof != "differs" && contains(local.members, name)]
  strangers = [for name, key in local.untrusted : name if key.proof != "differs" && !contains(local.rekeyed, name)]
  down      = [for name, key in check.key.hosts : name if contains(["ok", "unknown"], key.status)]

  destroyers = { for task in try(check.tasks.tasks, []) : task.host => task.user... }
  destroyed  = keys(local.destroyers)

  read    = { for name, node in check.rke2.hosts : name => node if node.status == "ok" }
  stopped = [for name, node in local.read : name if !node.recreated && !node.running]
  # A cluster whose nodes are all bare was, for all that can be seen, never built.
  bare      = [for name, node in local.read : name if !node.installed && node.survivor == "" && !contains(local.destroyed, name)]
  built     = distinct([for name in local.nodes : hosts[name].cluster if !contains(local.bare, name)])
  empty     = [for name, node in local.read : name if node.recreated && contains(local.built, hosts[name].cluster)]
  removed   = [for name in local.empty : name if local.read[name].removed]
  recreated = [for name in local.empty : name if local.read[name].known || local.read[name].removed || !local.read[name].quorum]
  rebuilt   = concat(local.rekeyed, local.recreated)
  stale     = [for name, node in local.read : name if node.stale_password]

  # One node speaks for each cluster. It need not answer: its servers are asked.
  speakers = [for names in values({ for name in local.nodes : hosts[name].cluster => name... }) : names[0]]
  clusters = [for name in local.speakers : name if contains(local.built, hosts[name].cluster)]
}

locals {
  nfs_fails = flatten([for speaker, pods in check.mounts.hosts : [
    for name, node in local.read : name if hosts[name].cluster == hosts[speaker].cluster && contains(pods.nfs_fails, node.node)
  ] if pods.status == "failed"])
}

# The remedy for the subject's cluster. Causes and symptoms that share it are shown together.
locals {
  mates   = [for name in local.members : name if hosts[name].cluster == host.cluster]
  servers = [for name in local.mates : name if contains(hosts[name].groups, "servers")]
  seen    = [for name, node in local.read : node if contains(local.mates, name)]
  its = { for fault, names in { rekeyed = local.rekeyed, rebuilt = local.rebuilt, stale = local.stale, stopped = local.stopped, down = local.down, nfs_fails = local.nfs_fails } :
    fault => [for name in local.mates : name if contains(names, name)]
  }
  quorum   = anytrue([for node in local.seen : node.quorum])
  survivor = anytrue([for node in local.seen : node.survivor != ""])
  silent   = length(local.seen) == 0 || anytrue([for node in local.seen : length(node.unread) > 0])

  # What the working nodes agree on is what a rebuilt one has lost.
  lookups      = [for name, lookup in check.lookup.hosts : lookup if lookup.status == "ok" && contains(local.mates, name)]
  peer_dns     = distinct([for lookup in local.lookups : lookup.portable ? join(",", lookup.nameservers) : "" if lookup.resolves])
  peer_nfs     = distinct([for name, nfs in check.nfs.hosts : join(",", nfs.had) if nfs.status == "ok" && !try(nfs.needs_class, false) && contains(local.mates, name)])
  nfs_hints    = length(local.its.nfs_fails) > 0 ? compact(local.peer_nfs) : local.peer_nfs
  nameservers  = try(join(",", var.nameservers), length(local.peer_dns) == 1 ? local.peer_dns[0] : "")
  nfs_options  = try(join(",", var.nfs_options), length(local.nfs_hints) == 1 ? local.nfs_hints[0] : "")
  nfs_lacking  = [for name in local.its.nfs_fails : name if local.nfs_options != "" && try(join(",", check.nfs.hosts[name].had), "") != local.nfs_options && !try(check.nfs.hosts[name].needs_class, false)]
  may_lack_dns = !alltrue([for name in local.its.rebuilt : try(check.lookup.hosts[name].resolves, false)])

  words = { cluster = host.cluster, probe = var.probe, nameservers = local.nameservers, nfs_options = local.nfs_options }
  flag  = { for name, word in local.words : name => word == "" ? "" : name == "cluster" ? " --cluster ${word}" : " --var ${name}=${word}" }

  settings = "${local.may_lack_dns ? local.flag.nameservers : ""}${local.flag.nfs_options}"

  reach = "Bring it up, or put right how belay reaches it. This says how far it gets:\nbelay hosts ${join(",", local.down)}"
  trust = "What is behind a key cannot be read until it is trusted.\nbelay run trust-keys --limit %s\nbelay triage"
  restore = join("\n", [
    "This needs an etcd snapshot, for which it asks, and the server token of that time. Add --var from=HOST if they are on another host.",
    "belay run restore-etcd${local.flag.cluster} --var server=${try(local.servers[0], "")}${local.settings}",
  ])
  revive = join("\n", compact([
    length(local.its.stopped) > 0 || !local.quorum ? "belay run recover-power-loss${local.flag.cluster}" : "",
    length(local.its.rebuilt) + length(local.its.stale) > 0 ? "belay run recover-cluster${local.flag.cluster}${local.settings}" : "",
  ]))
  remedy = (
    length(local.servers) == 0 ? "Put the cluster's servers in the inventory's group servers." :
    !local.quorum && length(local.its.rekeyed) > 0 ? format(local.trust, join(",", local.its.rekeyed)) :
    !local.quorum && length(setintersection(local.servers, local.strangers)) > 0 ? format(local.trust, join(",", local.strangers)) :
    !local.quorum && 2 * length(setintersection(local.servers, local.its.down)) >= length(local.servers) ? local.reach :
    !local.survivor && local.silent ? local.reach :
    host.cluster == "" && anytrue([for name in local.members : hosts[name].cluster != ""]) ? "Give these nodes a cluster in the inventory, so that a repair can be kept to them." :
    !local.survivor ? local.restore :
    !local.quorum && 2 * length(setintersection(local.servers, local.its.rebuilt)) >= length(local.servers) ? "Too few servers have their data for a quorum. To make a cluster of one survivor, see:\nbelay describe etcd_reset" :
    local.revive != "" ? local.revive :
    length(local.nfs_lacking) > 0 ? "belay run rejoin-node --var node=${join(",", local.nfs_lacking)}${local.flag.nfs_options}" :
    length(local.its.down) > 0 ? local.reach : ""
  )
  # Rejoining also sets DNS and turns swap off.
  rejoins = contains(local.rebuilt, host.name)
}

# Then the findings, causes first.

check "assert" "reachable" {
  on        = toset(local.down)
  condition = check.login.hosts[host.name].status == "ok"
  message   = check.key.hosts[host.name].status == "ok" ? "it answers, but belay cannot log in and run a command" : "it cannot be reached"
  fix       = local.reach
}

check "assert" "genuine" {
  on        = toset(keys(local.untrusted))
  condition = local.untrusted[host.name].proof != "differs"
  message   = "it shows another SSH key than its VM has"
  fix       = "Another machine may have its address, or be intercepting the connection. Do not log in until you know which."
}

check "assert" "trusted" {
  on        = toset(local.strangers)
  condition = local.untrusted[host.name].trusted
  message   = local.untrusted[host.name].recorded ? "its SSH key has changed" : "its SSH key is not on record"
  fix       = format(local.trust, join(",", local.strangers))
}

check "proxmox_quorum" "proxmox" {
  on_any     = local.proxmox
  when       = length(local.proxmox) > 0
  all_online = true
  fix        = length(setintersection(try(groups.proxmox, []), local.down)) > 0 ? local.reach : ""
}

check "storage_locks" "locks" {
  on_any = local.proxmox
  when   = length(local.proxmox) > 0
  fix    = join("\n", formatlist("belay run clear-stale-lock --var storage=%s", self.stale))
}

check "assert" "destroyed" {
  on        = toset(local.rebuilt)
  condition = !contains(local.destroyed, host.name)
  message   = "its VM was destroyed in the last day, by ${try(reverse(local.destroyers[host.name])[0], "")}"
  fix       = local.remedy
}

check "assert" "rekeyed" {
  on        = toset(local.rekeyed)
  condition = local.untrusted[host.name].trusted
  message   = "its SSH key has changed, ${local.untrusted[host.name].proof == "matches" ? "and its VM has the new one: it was probably rebuilt" : "and there is no proof that the new one is its own"}"
  fix       = local.remedy
}

check "assert" "recreated" {
  on        = toset(local.recreated)
  condition = !check.rke2.hosts[host.name].recreated
  message = (contains(local.removed, host.name)
    ? "it has been removed from etcd, and still has its data; if it is retired, take it out of the inventory"
    : "it has lost its identity in the cluster, as a node that was rebuilt does"
  )
  fix = local.remedy
}

check "assert" "password" {
  on        = toset(local.stale)
  condition = !check.rke2.hosts[host.name].stale_password
  message   = "the cluster has another password on record for it, with which an agent cannot start again"
  fix       = local.remedy
}

check "assert" "dns" {
  on        = toset([for name, lookup in check.lookup.hosts : name if lookup.status == "ok"])
  condition = check.lookup.hosts[host.name].resolves
  message   = "it cannot resolve ${var.probe}"
  fix = local.rejoins && local.nameservers != "" ? local.remedy : join("\n", compact([
    local.nameservers == "" ? "No working node shows which nameservers are right, so this asks. If the site has no internet, set the variable probe instead." : "",
    "belay run fix-dns --var hosts=${host.name}${local.flag.nameservers}${local.flag.probe}",
  ]))
}

check "swap_off" "swap" {
  on      = toset(local.nodes)
  message = length(self.active) > 0 ? "swap is on" : "swap will be on after a reboot"
  fix     = local.rejoins || strcontains(local.remedy, "run recover-power-loss") ? local.remedy : "belay run disable-swap --var hosts=${host.name}"
}

check "assert" "running" {
  on        = toset(local.stopped)
  condition = check.rke2.hosts[host.name].running
  message   = "RKE2 is stopped, or has not finished starting"
  fix       = local.remedy
}

check "etcd_healthy" "etcd" {
  on          = toset(local.clusters)
  all_healthy = true
  message     = self.quorum ? "etcd has quorum, but not all its members" : ""
  fix         = local.remedy
}

check "node_ready" "nodes" {
  on        = toset([for name in local.nodes : name if contains(local.built, hosts[name].cluster) && (contains(local.recreated, name) || !contains(local.empty, name))])
  condition = length(self.pressure) == 0
  message   = length(self.pressure) > 0 ? "its Node has ${join(" and ", self.pressure)}" : ""
  fix       = length(self.pressure) > 0 ? "Kubernetes evicts pods there until that ends. Free some of it, or give the node more." : local.remedy
}

check "longhorn_healthy" "longhorn" {
  on      = toset(local.clusters)
  message = "Longhorn is not healthy"
  fix = length(self.wiped) == 0 || local.revive != "" ? local.remedy : format(
    "If a disk is only not mounted, mount it. If it was wiped:\nbelay run rejoin-node --var node=%s",
    join(",", [for name in local.mates : name if can(local.read[name]) && contains(self.wiped, try(local.read[name].node, ""))]),
  )
}

check "pvcs_bound" "volumes" {
  on      = toset(local.clusters)
  message = "not all claims have their volume"
  fix     = local.remedy
}

check "pods_ready" "pods" {
  on      = toset(local.clusters)
  message = "not all pods are ready"
  fix     = local.remedy
}

check "proxmox_orphans" "orphans" {
  on_any = local.proxmox
  when   = local.terraform
  fix    = "belay run reconcile"
}

# It comes before any move, which would stop at drift. With no plan it takes no lock.
check "terraform_drift" "drift" {
  when = local.terraform
  plan = false
  fix  = length(self.moved) > 0 ? "Apply nothing before this.\nbelay run adopt-drift" : "belay run reconcile"
}

check "proxmox_capacity" "capacity" {
  on_any  = local.proxmox
  when    = length(local.proxmox) > 0
  message = length(self.crowded) > 0 ? "a Proxmox node is short of memory" : "the loss of one Proxmox node would take several servers of a cluster"
  fix     = "belay run spread-vms"
}

check "assert" "joined" {
  on        = toset(local.empty)
  severity  = "warning"
  condition = contains(local.recreated, host.name)
  message   = "it has never joined its cluster"
  fix       = "If it is meant to:\nbelay run add-node --var node=${host.name}"
}

check "assert" "built" {
  on        = toset(local.speakers)
  severity  = "warning"
  condition = contains(local.built, host.cluster)
  message   = "neither it nor any other node of its cluster has RKE2"
  fix       = "If they had, a snapshot can bring the cluster back: see `belay describe restore-etcd`."
}

check "assert" "inventory" {
  condition = length(local.members) + length(try(groups.proxmox, [])) + length(check.terraform.names) > 0
  message   = "the inventory has no host in the groups proxmox, servers and agents, so there was little to look at"
  fix       = "Put your hosts in those groups; in an Ansible inventory, as with [servers:children]. To write an inventory from what Proxmox knows, see `belay init --help`."
}

check "assert" "terraform_alone" {
  when      = check.inventory.status == "ok"
  severity  = "warning"
  condition = length(local.members) + length(try(groups.proxmox, [])) > 0
  message   = "the inventory has Terraform, but no host in the groups proxmox, servers and agents, so there was little to look at"
  fix       = "For what the next apply would destroy, see `belay describe safe-apply`."
}
