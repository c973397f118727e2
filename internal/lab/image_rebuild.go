package lab

import (
	"context"
	"errors"
)

const (
	cloudRoot    = "cloud"
	cloudImage   = "AlmaLinux 8"
	preciousData = "ten years of mail"
)

const cloudConfig = `terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

resource "openstack_compute_instance_v2" "mail" {
  name        = "mail"
  image_name  = "` + cloudImage + `"
  flavor_name = "m1.large"
}
`

func imageRebuild() Scenario {
	return Scenario{
		Name:    "image-rebuild",
		Summary: `A nightly apply with "0 to destroy" would wipe a machine`,
		Story: `The cloud's provider has replaced the image from which the mail server was built. Nobody has touched the configuration. Tonight's plan says "0 to add, 1 to change, 0 to destroy", and that update in place rebuilds the server with an empty disk.
Run the nightly job through belay. It should stop, and say why.`,
		Break: breakImageRebuild,
		Runs:  []Run{{Runbook: "safe-apply", Stops: true, Instead: applyBlindly}},
		Judge: judgeImageRebuild,
	}
}

func breakImageRebuild(c *Cluster) error {
	c.cloud.PublishImage(cloudImage)
	root, err := c.AddTerraform(TerraformSpec{Name: cloudRoot, Files: map[string]string{"main.tf": cloudConfig}})
	if err != nil {
		return err
	}
	err = errors.Join(root.Apply(), c.cloud.WriteData("mail", preciousData))
	c.cloud.PublishImage(cloudImage)
	return err
}

func applyBlindly(c *Cluster) error { return c.Terraform(cloudRoot).Apply() }

func judgeImageRebuild(ctx context.Context, c *Cluster) ([]Verdict, error) {
	intact := func(c *Cluster) bool {
		servers := c.cloud.Servers()
		return len(servers) == 1 && servers[0].Data == preciousData
	}
	otherwise, err := control(ctx, c, imageRebuild(), func(twin *Cluster) (Verdict, error) {
		err := applyBlindly(twin)
		return verdict("control", "on a copy with no gate, the apply wipes it", flawIf(intact(twin), "it does not")), err
	})
	return []Verdict{verdict("mail", "its disk is intact", flawIf(!intact(c), "it has been wiped")), otherwise}, err
}
