package terraform

import (
	"cmp"
	"context"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

func rootsKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "terraform_roots",
		Summary: "Name the terraform blocks of the inventory",
		Details: "It contacts no host and always holds. It lets a runbook pass over Terraform at a site that has none.",
		Example: `check "terraform_roots" "terraform" {}`,
	}, rootNames{})
}

type rootNames struct{}

type rootNamesOutputs struct {
	Names []string `json:"names" doc:"Their names, in the inventory's order."`
}

func (rootNames) Inspect(_ context.Context, r step.Reader) (found step.Finding[step.None, rootNamesOutputs], _ error) {
	found.Outputs.Names = []string{}
	for _, block := range r.Site().Terraform {
		found.Outputs.Names = append(found.Outputs.Names, block.Name)
	}
	found.Summary = cmp.Or(strings.Join(found.Outputs.Names, ", "), "the inventory has no terraform block")
	return found, nil
}
