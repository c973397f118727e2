package rke2

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/rke2"
	"github.com/belay-run/belay/steps/internal/valid"
)

func installKind() step.Kind {
	return step.Action(step.Spec{
		Name:    "rke2_install",
		Summary: "Install the cluster's version of RKE2 on a node",
		Details: `It runs RKE2's install script, which checks what it downloads, and configures and starts nothing. The version is the oldest that a server runs, or with no server left, the newest on an agent. It does not upgrade a member of the cluster, and on a cluster that Rancher provisioned it does nothing.

For a node with no internet, artifacts names a folder with install.sh, sha256sum-ARCH.txt, rke2.linux-ARCH.tar.gz and, if wanted, archives of images such as rke2-images.linux-ARCH.tar.zst and rke2-images-cilium.linux-ARCH.tar.gz. They are checked against the list of sums before the upload. The images go into the node's data-dir.`,
		Example: `step "rke2_install" "rke2" {
  on = "worker-1"
}`,
	}, install{Script: "https://get.rke2.io"})
}

type install struct {
	Role      string         `arg:"role" oneof:"server agent" doc:"By default from the node's group in the inventory."`
	Version   string         `arg:"version" doc:"Such as \"v1.33.6+rke2r1\". By default the cluster's own."`
	Artifacts step.LocalPath `arg:"artifacts" doc:"A folder on the operator's machine to install from."`
	Script    string         `arg:"script_url" doc:"Where the node gets the install script."`
	Method    string         `arg:"method" oneof:"tar rpm" doc:"By default the script decides."`
	Survivor  string         `arg:"survivor" doc:"A server of the real cluster, where belay cannot tell which that is."`
}

type installOutputs struct {
	Version string `json:"version" doc:"The version that is installed. Empty if that is left to Rancher."`
	Binary  string `json:"binary" doc:"The path of rke2, which need not be on the PATH."`
}

type installPlan struct {
	Role      role     `json:"role"`
	Version   string   `json:"version"`
	Artifacts []string `json:"artifacts,omitempty"`
}

func (i install) Validate() []step.Mistake {
	var found valid.Mistakes
	if i.Version != "" && numbers(i.Version) == nil {
		found.Add("version", `Give a whole version, such as "v1.33.6+rke2r1".`)
	}
	if !strings.HasPrefix(i.Script, "https://") {
		found.Add("script_url", "The script runs as root: give a URL that begins with https://.")
	}
	if i.Artifacts != "" && i.Method == "rpm" {
		found.Add("method", `Artifacts are installed by the method "tar".`)
	}
	return found
}

func (i install) Inspect(ctx context.Context, r step.Reader) (step.Finding[installPlan, installOutputs], error) {
	var found step.Finding[installPlan, installOutputs]
	self, err := readSubject(ctx, r, i.Role)
	if err != nil {
		return found, err
	}
	c, err := readCluster(ctx, r, self, i.Survivor)
	if err != nil {
		return found, err
	}
	found.Summary, found.Outputs = "RKE2 "+self.Version+" is installed", installOutputs{self.Version, self.Binary}
	if self.Rancher || c.rancher() {
		found.Summary = "Rancher installs RKE2"
		return found, nil
	} else if self.installed() && self.JoinedBefore() && !c.disowns(self) {
		if i.Version != "" && i.Version != self.Version {
			found.Refuse(fmt.Sprintf("%s has joined with %s, and rke2_install does not change a member to %s", self.name, self.Version, i.Version),
				"Leave version out, or upgrade the cluster as RKE2's manual says.")
		}
		return found, nil
	}

	version, err := i.choose(ctx, &found.Report, self, c)
	if err != nil || len(found.Refusals) > 0 {
		return found, err
	}
	if lacking, err := i.lacksImages(ctx, self); err != nil || !lacking && self.installed() && self.Version == version {
		return found, err
	}
	found.Summary, found.Plan = "", installPlan{Role: self.role, Version: version}
	if i.Artifacts != "" {
		if found.Plan.Artifacts, err = i.checkArtifacts(ctx, r.On(step.Local), self.Arch); err != nil {
			return found, fault.Refuse(&found.Report, err)
		}
	}
	change := fmt.Sprintf("install RKE2 %s from %s", version, cmp.Or(string(i.Artifacts), i.Script))
	if self.Version != "" && self.Version != version {
		change += ", in place of " + self.Version
	}
	found.Change("%s", change)
	return found, nil
}

// choose returns the version to install.
func (i install) choose(ctx context.Context, report *step.Report, self *machine, c *cluster) (string, error) {
	var api *kubectl.Client
	if client, err := c.api(ctx, self.name); err == nil {
		api = &client
	}
	version, err := c.version(ctx, api, "")
	if err != nil || i.Version != "" {
		refuseSkew(report, self.role, i.Version, version)
		return i.Version, err
	} else if version != "" {
		return version, nil
	}
	if version, err = agentsVersion(ctx, self); version == "" {
		report.Refusals = append(report.Refusals, step.Problem{
			Reason: "no node tells which version the cluster runs", Output: strings.Join(c.why, "\n"),
			Fix: "Give it as version. belay does not take the newest, which may not go with the cluster or its snapshots.",
		})
	} else if self.Version != version {
		report.Warn("no server tells which version the cluster runs, so it is taken from the agents")
	}
	return version, err
}

// The script is run only once all of it has arrived.
const downloadScript = `script=$(mktemp) || exit
if command -v curl >/dev/null; then curl -fsSL -o "$script" "$1"; else wget -O "$script" "$1"; fi && sh "$script"
code=$?
rm -f "$script"
exit $code`

func (i install) Apply(ctx context.Context, w step.Writer, plan installPlan) (installOutputs, error) {
	command := step.Sh(downloadScript, i.Script)
	env := map[string]string{"INSTALL_RKE2_TYPE": string(plan.Role), "INSTALL_RKE2_VERSION": plan.Version}
	fix := "If a name did not resolve, the runbook fix-dns puts that right. A node with no internet installs from artifacts."
	if i.Method != "" {
		env["INSTALL_RKE2_METHOD"] = i.Method
	}
	if len(plan.Artifacts) > 0 {
		config, err := rke2.ReadConfig(ctx, w)
		if err != nil {
			return installOutputs{}, err
		}
		if command, err = i.upload(ctx, w, plan.Artifacts, config.DataDir()); err != nil {
			return installOutputs{}, err
		}
		fix = ""
	}
	command.Env, command.Show, command.Repeatable = env, true, true
	result, err := w.Run(ctx, "run the install script", command)
	if err != nil {
		return installOutputs{}, err
	} else if result.ExitCode != 0 {
		return installOutputs{}, &step.Problem{Reason: "RKE2 could not be installed", Output: result.Output(), Fix: fix}
	}
	host, err := rke2.Look(ctx, w)
	if err == nil && host.Version != plan.Version {
		err = &step.Problem{
			Reason: "another version of RKE2 was installed than the one that is needed", Expected: plan.Version, Seen: cmp.Or(host.Version, "none that runs"),
			Fix: "Artifacts install the version that they hold: use those of " + plan.Version + ".",
		}
	}
	return installOutputs{host.Version, host.Binary}, err
}
