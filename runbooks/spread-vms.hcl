description = "Move VMs until no Proxmox node is short of memory, and each cluster's servers are apart"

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

# It has the name of the check that sends one here from recover-cluster, so a report on both runs links them.
check "proxmox_capacity" "crowding" {
  max_memory_percent = var.max_memory_percent
  wait               = "30s" # a node frees a guest's memory a moment after it has left
}
