description = "Move a VM live, and leave Terraform agreeing with where it is"

variable "vmid" {
  type        = number
  description = "The VM"
}

variable "target" {
  type        = string
  description = "The Proxmox node to move it to"
}

variable "target_storage" {
  type        = string
  default     = null
  description = "The storage for its local disks, or pairs such as a:b,c:d; by default the same names"
}

variable "bwlimit" {
  type        = number
  default     = null
  description = "The most KiB a second to send"
}

variable "ignore" {
  type        = list(string)
  default     = []
  description = "Obstacles that only warn: memory, space, cpu"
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

variable "config_done" {
  type        = bool
  default     = false
  description = "You change the Terraform configuration yourself; belay changes only the state"
}

variable "print_override" {
  type        = bool
  default     = false
  description = "Where the Terraform configuration needs an override, show it and move nothing"
}

locals {
  managed = step.terraform.managed
  root    = var.dir == null ? step.terraform.root : null
}

step "terraform_guest" "terraform" {
  vmid      = var.vmid
  dir       = var.dir
  workspace = var.workspace
}

step "terraform_plan" "baseline" {
  description = "Note what Terraform would do already"
  when        = local.managed
  dir         = var.dir
  workspace   = var.workspace
  root        = local.root
  gate        = false
}

check "vm_migrate" "forecast" {
  when           = local.managed && var.target_storage != null
  vmid           = var.vmid
  target         = var.target
  target_storage = var.target_storage
  ignore         = var.ignore
  expect         = "possible"
  severity       = "info"
}

group "move" {
  danger = local.managed ? "DO NOT RUN TERRAFORM APPLY, and pause any scheduled one. VM ${var.vmid} may be on ${var.target} while Terraform has it elsewhere, and an apply could destroy it. Resume this run to finish." : null

  step "vm_migrate" "migrate" {
    vmid           = var.vmid
    target         = var.target
    target_storage = var.target_storage
    bwlimit        = var.bwlimit
    ignore         = var.ignore

    before "terraform_placement" {
      when           = local.managed
      on             = "local"
      dir            = var.dir
      workspace      = var.workspace
      root           = local.root
      vmid           = var.vmid
      node           = var.target
      disks          = var.target_storage == null ? null : check.forecast.disks
      config_done    = var.config_done
      print_override = var.print_override
      expect         = "possible"
      message        = "Terraform could not be told of the move, so the VM stays where it is."
    }
  }

  step "terraform_placement" "record" {
    when           = local.managed
    dir            = var.dir
    workspace      = var.workspace
    root           = local.root
    vmid           = var.vmid
    node           = var.target
    disks          = var.target_storage == null ? null : step.migrate.disks
    config_done    = var.config_done
    print_override = var.print_override

    before "vm_info" {
      on_any    = "proxmox"
      vmid      = var.vmid
      condition = self.node == var.target
      message   = "The VM is not on ${var.target}, so Terraform is not told that it is."
    }
  }

  step "terraform_plan" "prove" {
    description = "See that a full plan has nothing for this VM, and nothing new elsewhere"
    when        = local.managed && step.baseline.status == "ok"
    dir         = var.dir
    workspace   = var.workspace
    root        = local.root
    unchanged   = [step.terraform.address]
    baseline    = step.baseline.changes
  }
}

output "downtime_ms" {
  description = "How long the VM stood still"
  value       = try(step.migrate.downtime_ms, null)
}
