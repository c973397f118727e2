description = "Make a release the current one"

variable "folder" {
  type        = string
  description = "The folder that holds the releases"
}

variable "release" {
  type        = string
  description = "The name of the release"
}

step "symlink" "current" {
  path   = "${var.folder}/current"
  target = var.release
}
