# Fails if a saved plan would destroy, replace, wipe, reboot or move anything.
# It needs no inventory, no host and no Terraform: only what `show -json` printed.

description = "Stop an unattended apply that would do harm"

variable "plan" {
  type        = string
  default     = "plan.json"
  description = "The output of show -json"
}

variable "allow" {
  type        = list(string)
  default     = []
  description = "Addresses that may be harmed"
}

step "terraform_plan" "gate" {
  json_file = var.plan
  allow     = var.allow

  # What this site knows of other updates in place.
  harmful = {
    "aws_instance.user_data_base64" = "stop"
  }
}
