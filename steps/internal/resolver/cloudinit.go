package resolver

import (
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/belay-run/belay/steps/internal/survey"
)

const (
	cloudInitDisabled = "/etc/cloud/cloud-init.disabled"
	cloudUserData     = "/var/lib/cloud/instance/cloud-config.txt"
	cloudDropIn       = "/etc/cloud/cloud.cfg.d/" + serversDropIn + ".cfg"
)

var (
	cloudConfig = []string{"/etc/cloud/cloud.cfg", "/etc/cloud/cloud.cfg.d/*.cfg"}

	cloudInitHeader = regexp.MustCompile(`(?m)^[#;].*(Created by cloud-init|provided by the datasource)`)
)

type cloudSettings struct {
	Network          struct{ Config yaml.Node }
	ManageResolvConf bool `yaml:"manage_resolv_conf"`
}

// readCloudSettings takes what it can from a faulty file, which cloud-init would skip.
func readCloudSettings(f survey.File) cloudSettings {
	var settings cloudSettings
	_ = yaml.Unmarshal(f.Content, &settings)
	return settings
}

func fromCloudInit(f survey.File) bool {
	return strings.Contains(path.Base(f.Path), "cloud-init") || cloudInitHeader.Match(f.Content)
}

func (h *host) usesCloudInit() bool {
	return len(h.Files.Match(cloudConfig...)) > 0 && !h.Files[cloudInitDisabled].Exists()
}

// planCloudInit keeps cloud-init from writing its network files anew, as it does whenever the
// instance id changes. On Proxmox, any change to a VM's cloud-init settings changes the id.
func (h *host) planCloudInit() {
	if !h.usesCloudInit() {
		return
	}
	h.source(ownerCloudInit)
	for _, f := range h.Files.Match(cloudConfig...) {
		if readCloudSettings(f).Network.Config.Value == "disabled" {
			return
		}
	}
	if h.Put("keep cloud-init from rewriting the network settings, in "+cloudDropIn, cloudDropIn, []byte(banner+"network: {config: disabled}\n")) {
		h.Warn("addresses set through cloud-init will no longer reach this host; to let them, delete %s", cloudDropIn)
	}
}

// checkUserData only warns, as user data overrides whatever is set on the host.
func (h *host) checkUserData() {
	for _, f := range h.Files.Match(append([]string{cloudUserData}, cloudConfig...)...) {
		if h.usesCloudInit() && readCloudSettings(f).ManageResolvConf {
			h.Warn("cloud-init rewrites %s whenever the instance id changes (manage_resolv_conf in %s); change the nameservers there too", resolvConf, f.Path)
		}
	}
}
