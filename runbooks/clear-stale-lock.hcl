description = "Release a Proxmox storage's cluster lock, once it is proven stale"

variable "storage" {
  type        = string
  description = "The storage whose lock requests time out"
}

step "storage_unlock" "lock" {
  storage = var.storage
}
