# The runbook as it ran. etcd had quorum, so it restarted a server while another was down.
description = "Restart RKE2 on a server"

variable "server" {
  type = string
}

check "etcd_healthy" "etcd" {}

step "command" "restart" {
  on  = var.server
  run = "systemctl restart --no-block rke2-server"
}
