package ansible

import (
	"regexp"
	"strings"
)

const (
	sopsReason = "it is encrypted with SOPS, which belay does not open"
	// sopsKey holds what SOPS knows of a file, and sopsData all of one whose format it does not know.
	sopsKey, sopsData = "sops", "data"
)

var (
	// sopsExtensions are those of the files that Ansible's plugin for SOPS adds to group_vars and host_vars.
	sopsExtensions = []string{".sops.yaml", ".sops.yml", ".sops.json"}
	sopsRecord     = regexp.MustCompile(`(?m)^(sops:|\[sops\]|sops_mac=)|"sops"\s*:`)
)

func isCiphertext(text string) bool { return strings.Contains(text, "ENC[AES256_GCM,") }

func isSOPS(text []byte) bool { return isCiphertext(string(text)) && sopsRecord.Match(text) }
