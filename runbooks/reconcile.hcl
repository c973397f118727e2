description = "Compare Terraform, Proxmox and Ceph, and clear only what is proven to be debris"

variable "apply" {
  type        = bool
  default     = false
  description = "Then build each affected resource, with a gated -target apply"
}

step "proxmox_orphans" "survey" {
  gate = false

  after "assert" {
    condition = length(step.survey.unread) == 0
    message   = "Nothing is removed while something cannot be read."
  }
}

locals {
  found = length(step.survey.guests) + length(step.survey.images) + length(step.survey.dead)
}

step "terraform_backup" "backup" {
  for_each = [for root in step.survey.roots : root if local.found > 0]
  root     = each.key
}

step "storage_unlock" "unlock" {
  for_each = step.survey.locked
  storage  = each.key
}

step "vm_destroy" "guest" {
  for_each    = step.survey.guests
  vmid        = each.value.vmid
  uuid        = each.value.uuid
  fingerprint = each.value.fingerprint

  before "proxmox_orphans" {
    vmid      = each.value.vmid
    gate      = false
    table     = false
    condition = contains(keys(self.guests), each.key)
    message   = "The guest is no longer proven to be debris. Do not waive this: skip it, or begin a new run."
  }
}

step "rbd_remove" "image" {
  for_each = step.survey.images
  volume   = each.key
  # A guest that you keep keeps its images.
  when = try(step.guest.each[regex(":vm-(\\d+)-", each.key)[0]].status, "") != "skipped"
}

step "terraform_forget" "forget" {
  for_each = step.survey.dead
  root     = each.value.root
  address  = each.value.address

  before "proxmox_orphans" {
    on_any    = "proxmox"
    vmid      = each.value.vmid
    gate      = false
    table     = false
    condition = contains(keys(self.dead), each.key)
    message   = "A guest ${each.value.vmid} may exist again. Do not waive this: skip it, or begin a new run."
  }
}

step "runbook" "build" {
  for_each = { for key, resource in step.survey.affected : key => resource if var.apply }
  source   = "safe-apply"
  vars = {
    root    = each.value.root
    targets = [each.value.address]
    only    = [each.value.address]
  }
}

step "terraform_plan" "plan" {
  description = "See what a full apply would still do"
  for_each    = step.survey.roots
  root        = each.key
  gate        = false
}

output "approvals" {
  description = "The flags that a run with no terminal needs for what was found"
  value = join(" ", formatlist("--approve %s", concat(
    formatlist("storage_unlock:%s", step.survey.locked),
    formatlist("vm_destroy:%s", keys(step.survey.guests)),
    formatlist("rbd_remove:%s", step.survey.images),
  )))
}
