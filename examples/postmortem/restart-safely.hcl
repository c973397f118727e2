# The runbook after the postmortem: etcd must be able to spare a member before one is taken away.
description = "Restart RKE2 on a server"

variable "server" {
  type = string
}

step "command" "restart" {
  on  = var.server
  run = "systemctl restart --no-block rke2-server"

  before "etcd_healthy" {
    on_any    = "servers"
    condition = self.tolerates >= 1
    message   = "Another member is down, so this restart would cost the quorum."
  }
}
