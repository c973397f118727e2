description = "Move every VM off a Proxmox node, one at a time, and tell Terraform"

variable "node" {
  type        = string
  description = "The Proxmox node to empty"
}

variable "leave_behind" {
  type        = bool
  default     = false
  description = "Go on although some guests cannot move"
}

variable "max_memory_percent" {
  type        = number
  default     = 90
  description = "The highest load that a node may have"
}

variable "target_storage" {
  type        = string
  default     = null
  description = "The storage for local disks, or pairs such as a:b,c:d; by default the same names"
}

variable "bwlimit" {
  type        = number
  default     = null
  description = "The most KiB a second to send"
}

variable "dir" {
  type        = string
  default     = null
  description = "The Terraform root module; by default those of the inventory"
}

variable "workspace" {
  type        = string
  default     = null
  description = "The Terraform workspace; by default the inventory's, or the selected one"
}

step "proxmox_moves" "moves" {
  evacuate           = var.node
  leave_behind       = var.leave_behind
  max_memory_percent = var.max_memory_percent
  target_storage     = var.target_storage
}

step "runbook" "vm" {
  for_each = step.moves.moves
  source   = "migrate-vm"
  vars = {
    vmid           = each.value.vmid
    target         = each.value.target
    target_storage = var.target_storage
    bwlimit        = var.bwlimit
    dir            = var.dir
    workspace      = var.workspace
  }
}

check "proxmox_moves" "empty" {
  when               = length(step.moves.moves) > 0
  evacuate           = var.node
  leave_behind       = var.leave_behind
  max_memory_percent = var.max_memory_percent
  target_storage     = var.target_storage
  condition          = length(self.moves) == 0
  message            = "${var.node} has VMs again. HA rules may have moved them back."
}
