description = "Record in Terraform the moves of guests that were made by hand"

variable "dir" {
  type        = string
  default     = null
  description = "The Terraform root module; by default those of the inventory"
}

step "terraform_drift" "drift" {
  dir  = var.dir
  gate = false
}

step "terraform_placement" "record" {
  for_each = step.drift.moved
  dir      = var.dir
  root     = var.dir == null ? each.value.root : null
  vmid     = each.value.vmid
  node     = each.value.node
  disks    = each.value.storage
}

check "terraform_drift" "agreed" {
  dir     = var.dir
  message = "Terraform and Proxmox still disagree. Do not apply yet."
}
