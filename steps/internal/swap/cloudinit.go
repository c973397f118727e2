package swap

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/belay-run/belay/engine/step"
)

const cloudInitDisabled = "/etc/cloud/cloud-init.disabled"

// The last two are the user's and the vendor's data, as cloud-init has unpacked them.
var cloudConfigs = []string{
	"/etc/cloud/cloud.cfg", "/etc/cloud/cloud.cfg.d/*.cfg",
	"/var/lib/cloud/instance/cloud-config.txt", "/var/lib/cloud/instance/vendor-cloud-config.txt",
}

type cloudConfig struct {
	Swap    struct{ Size string }
	Mounts  [][]string
	Bootcmd []cloudCommand
	Runcmd  []cloudCommand
}

// cloudCommand is a script, or a list of words.
type cloudCommand string

func (c *cloudCommand) UnmarshalYAML(node *yaml.Node) error {
	var words []string
	for _, word := range node.Content {
		words = append(words, word.Value)
	}
	*c = cloudCommand(node.Value + step.Quote(words...))
	return nil
}

// checkCloudInit changes nothing: the data comes from outside the host, and overrides any
// setting made inside it.
func (h *host) checkCloudInit() {
	if h.Files[cloudInitDisabled].Exists() {
		return
	}
	turnsSwapOn := func(c cloudCommand) bool { return h.scan(string(c)).turnsSwapOn() }
	for _, f := range h.Files.Match(cloudConfigs...) {
		var config cloudConfig
		// The error is not shown, as it may quote a secret.
		if err := yaml.Unmarshal(f.Content, &config); err != nil && strings.Contains(string(f.Content), "swap") {
			h.Warn("%s mentions swap and cannot be parsed; make sure that cloud-init does not turn swap on", f.Path)
		}
		if slices.ContainsFunc(config.Bootcmd, turnsSwapOn) {
			h.source(f.Path)
			h.Refuse(fmt.Sprintf("cloud-init runs swapon at every boot (bootcmd in %s)", f.Path),
				"Take it out of the machine's cloud-init data and reboot, or turn cloud-init off: touch "+cloudInitDisabled)
		}
		if config.Swap.Size != "" && config.Swap.Size != "0" || slices.ContainsFunc(config.Runcmd, turnsSwapOn) ||
			slices.ContainsFunc(config.Mounts, func(fields []string) bool { return len(fields) > 1 && slices.Contains(fields[1:], "swap") }) {
			h.Warn("cloud-init sets swap up again whenever the instance id changes (%s); take swap out of the machine's cloud-init data", f.Path)
		}
	}
}
