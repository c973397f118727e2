package terraform_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
)

const lintInfra = `step "terraform_lint" "lint" { dir = "infra" }`

func TestLintFindsSecretsAndShowsNone(t *testing.T) {
	site := belaytest.New(t, "")
	site.Write("infra/main.tf", `provider "proxmox" {
  api_token = "root@pam!ci=0a1b2c3d-0000-4000-8000-0123456789ab"
  password  = var.password
}
variable "db_password" { default = "hunter2-a" }
locals {
  users    = { ops = { password = sensitive("hunter2-b"), shell = "/bin/sh" } }
  mirror   = "https://ops:hunter2-c@mirror.example"
  data     = <<-END
    #cloud-config
    password: hunter2-d
    token: ${var.token}
  END
  token_id         = "ci"
  password_file    = "secret.txt"
  private_key      = file("id_ed25519")
  ssh_private_key  = "~/.ssh/id_ed25519"
  no_password      = ""
  token            = lookup(var.tokens, "ci")
}
module "vm" { source = "./vm" }
variable "magic" {
  sensitive = true
  default   = "hunter2-f"
}
locals { db_pass = "hunter2-g" }
# password = "hunter2-h"`)
	site.Write("infra/vm/main.tf", `resource "x" "y" { cipassword = "hunter2-e" }`)
	run := site.Run(lintInfra).Failed("main.tf:2", "main.tf:5", "main.tf:7", "main.tf:8", "main.tf:11", "vm/main.tf:1", "sensitive = true")
	if count := strings.Count(run.Screen, "fix: "); count != 9 {
		t.Errorf("%d findings, want 9:\n%s", count, run.Screen)
	}
	run.Hides("hunter2", "0a1b2c3d")
}

func TestLintLooksOnlyAtTrackedValues(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	site := belaytest.New(t, "")
	site.Write("infra/main.tf", `variable "password" {}`)
	for _, name := range []string{"terraform.tfvars", "env/prod.tfvars", "gone.tfvars"} {
		site.Write("infra/"+name, `password = "hunter2"`)
	}
	site.Run(lintInfra).Done()

	git := exec.Command("sh", "-c", "git init -q . && git add infra/env infra/gone.tfvars && rm infra/gone.tfvars")
	git.Dir = site.Dir
	if output, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if run := site.Run(lintInfra).Failed("env/prod.tfvars:1", "git rm --cached"); strings.Contains(run.Screen, "terraform.tfvars") {
		t.Errorf("an untracked file is reported:\n%s", run.Screen)
	}
}

func TestLintFindsVMsWithoutDNS(t *testing.T) {
	const bpg, telmate = `resource "proxmox_virtual_environment_vm" "a" {`, `resource "proxmox_vm_qemu" "a" {`
	site := belaytest.New(t, "")
	for config, lacks := range map[string]bool{
		bpg + "\ninitialization {\nuser_account { username = \"ops\" }\n}\n}":                 true,
		bpg + "\ninitialization {\ndns { servers = [] }\n}\n}":                                true,
		bpg + "\ninitialization {\ndns { domain = \"lab\" }\n}\n}":                            true,
		bpg + "\ninitialization {\ndns { servers = [\"192.0.2.53\"] }\n}\n}":                  false,
		bpg + "\ninitialization {\ndns { servers = var.unknown }\n}\n}":                       false,
		bpg + "\ninitialization { network_data_file_id = proxmox_file.network.id }\n}":        false,
		bpg + " name = \"no cloud-init\" }":                                                   false,
		telmate + " ipconfig0 = \"ip=dhcp\" }":                                                true,
		telmate + "\nos_type = \"cloud-init\"\nnameserver = \"192.0.2.53\"\n}":                false,
		telmate + " cicustom = \"user=local:snippets/u.yaml\" }":                              true,
		telmate + " cicustom = \"user=local:snippets/u.yaml,network=local:snippets/n.yaml\"}": false,
	} {
		site.Write("infra/main.tf", config)
		if run := site.Run(lintInfra); lacks {
			run.Failed("(main.tf:1) uses cloud-init and names no DNS servers", "host keys")
		} else {
			run.Done()
		}
	}
}

func TestLintDoesNotPassWhatItCannotRead(t *testing.T) {
	site := belaytest.New(t, "")
	site.Run(lintInfra).Failed("infra")
	site.Write("infra/README", "")
	site.Run(lintInfra).Failed("has no Terraform configuration")
	site.Write("infra/main.tf", `password = "hunter2`)
	site.Run(lintInfra).Failed("main.tf:1 does not parse").Hides("hunter2")
}
