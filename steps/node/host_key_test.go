package node_test

const trustAndLogIn = `
variable "fingerprint" { default = "" }
step "host_key" "key" {
  on          = "w1"
  fingerprint = var.fingerprint
}
step "command" "in" {
  on        = "w1"
  run       = "true"
  read_only = true
}`
