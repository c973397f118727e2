package terraform

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
)

func applyKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "terraform_apply",
		Summary: "Apply exactly the plan that terraform_plan checked and saved",
		Details: `It shows the plan's changes and asks. A plan that deletes, replaces, wipes, makes a template, or does what belay does not know needs --approve terraform_apply:ROOT, where ROOT is the name of the terraform block, or else the folder. The state is backed up first. A plan whose file or state has changed since is not applied.

The apply runs as a job, and outlives belay. Only its progress is shown: the whole output, which may hold secrets, goes to a private file whose path is printed.`,
		Example: `step "terraform_plan" "gate" { save = true }

step "terraform_apply" "apply" {
  file   = step.gate.file
  sha256 = step.gate.sha256
}`,
	}, planApply{})
}

type planApply struct {
	tf.Args
	File   string `arg:"file,required" doc:"The file output of terraform_plan: an absolute path on the host of the root module."`
	SHA256 string `arg:"sha256,required" doc:"The sha256 output of terraform_plan."`
	harmArgs
}

type applyOutputs struct {
	tally
	Backup string `json:"backup" doc:"The backup of the state; empty if nothing was applied, or there was no state."`
}

type applyFinding = step.Finding[tally, applyOutputs]

var sha256Digits = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (a planApply) Validate() []step.Mistake {
	_, found := a.rules()
	const hint = "output of a terraform_plan that has save = true."
	if !path.IsAbs(a.File) {
		found.Add("file", "Give an absolute path: the file %s", hint)
	}
	if !sha256Digits.MatchString(a.SHA256) {
		found.Add("sha256", "Give 64 hexadecimal digits: the sha256 %s", hint)
	}
	return append(found, a.Args.Validate()...)
}

// open returns the root, and an objection if the file is not the one that was checked.
func (a planApply) open(ctx context.Context, r step.Reader) (tf.Root, []step.Problem, error) {
	root, err := a.Open(ctx, r)
	if err != nil {
		return root, nil, err
	}
	const fix = "Start a new run, which makes and checks a new plan. A resume would come back to this one."
	switch info, err := root.Reader.Stat(ctx, step.FileRef{Path: a.File}); {
	case err != nil:
		return root, nil, err
	case info.Type != step.Regular:
		return root, []step.Problem{{Reason: "the plan " + a.File + " is gone", Fix: fix}}, nil
	case info.SHA256 != a.SHA256:
		return root, []step.Problem{{Reason: a.File + " is not the plan that was checked", Expected: a.SHA256, Seen: info.SHA256, Fix: fix}}, nil
	}
	return root, nil, nil
}

func (a planApply) Inspect(ctx context.Context, r step.Reader) (applyFinding, error) {
	var found applyFinding
	root, objections, err := a.open(ctx, r)
	if found.Refusals = objections; err != nil || len(objections) > 0 {
		return found, err
	}
	plan, err := root.Show(ctx, a.File)
	if err != nil {
		return found, err
	} else if plan.Errored {
		found.Refusals = append(found.Refusals, erroredPlan)
	}
	found.Plan = tallyOf(plan)
	found.Outputs.tally, found.Summary = found.Plan, found.Plan.String()
	found.OneOff, found.Risk, found.Target = true, step.Outage, root.String()
	rules, _ := a.rules() // they have been validated
	for _, assessed := range assess(plan, rules) {
		if found.Change("%s", assessed.order()); assessed.risk == step.DataLoss {
			found.Risk = step.DataLoss
		}
	}
	if len(plan.Outputs) > 0 {
		found.Change("store new values of the outputs %s", strings.Join(plan.Outputs, ", "))
	}
	return found, nil
}

func (a planApply) Apply(ctx context.Context, w step.Writer, planned tally) (applyOutputs, error) {
	root, objections, err := a.open(ctx, w)
	if err != nil {
		return applyOutputs{}, err
	} else if len(objections) > 0 {
		return applyOutputs{}, &objections[0]
	}
	backup, err := root.Backup(ctx, w)
	if err != nil {
		return applyOutputs{}, fmt.Errorf("nothing was applied: %w", err)
	}
	return applyOutputs{planned, backup}, root.Apply(ctx, w, a.File)
}
