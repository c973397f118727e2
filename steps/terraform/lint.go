package terraform

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/tfconfig"
)

func lintKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "terraform_lint",
		Summary: "Find secrets in a configuration, and cloud-init VMs without DNS servers",
		Details: `It names each place where a password, a token or a private key is written in a .tf file, or in a tfvars file that Git tracks. It never shows the value. Secrets are known by the name that they are given and by their shape, so it can miss one.

A cloud-init VM that names no DNS servers gets those of whichever Proxmox host it is built on.

It reads only files, and needs neither Terraform nor a provider. With several terraform blocks and no root, it looks at them all.`,
		Example: `check "terraform_lint" "tidy" {
  dir = "~/infra"
}`,
	}, lint{})
}

type lint struct {
	tf.Args
	Ignore []string `arg:"ignore" doc:"What is known and accepted: the names of arguments that hold no secret, and the addresses of VMs."`
}

type lintOutputs struct {
	Secrets    []string `json:"secrets" doc:"The places of the secrets, as file:line."`
	WithoutDNS []string `json:"without_dns" doc:"The addresses of the VMs that name no DNS servers."`
}

type lintFinding = step.Finding[step.None, lintOutputs]

func (l lint) Inspect(ctx context.Context, r step.Reader) (lintFinding, error) {
	var found lintFinding
	roots, err := l.Folders(ctx, r)
	if err == nil && len(roots) == 0 {
		err = tf.NoRoot()
	}
	for i := 0; i < len(roots) && err == nil; i++ {
		err = l.examine(ctx, roots[i], &found)
	}
	if found.Satisfied() {
		found.Summary = "no secrets found, and every cloud-init VM names its DNS servers"
	}
	return found, err
}

func (l lint) examine(ctx context.Context, root tf.Root, found *lintFinding) error {
	config, err := root.Config(ctx)
	if err != nil {
		return err
	}
	tracked, err := trackedValues(ctx, root)
	if err != nil {
		return err
	}
	literals, err := config.Literals(tracked...)
	if err != nil {
		return err
	}
	for _, literal := range literals {
		what := secretIn(literal)
		if what == "" || slices.Contains(l.Ignore, literal.Name) || literal.Values() && !slices.Contains(tracked, literal.Path) {
			continue
		}
		fix := "Change the secret. Then take it from a variable with sensitive = true, given in TF_VAR_… or in a tfvars file that Git ignores."
		if literal.Values() {
			fix = "Change the secret. Then move it to TF_VAR_…, or have Git forget the file: git rm --cached, and a line in .gitignore."
		}
		found.Refuse(fmt.Sprintf("%s: %s is written at %s", root, what, literal.Place), fix)
		found.Outputs.Secrets = append(found.Outputs.Secrets, literal.Place)
	}
	for _, resource := range config.Resources() {
		if fix := missingDNS(resource); fix != "" && !slices.Contains(l.Ignore, resource.Address) {
			found.Refuse(fmt.Sprintf("%s: %s (%s) uses cloud-init and names no DNS servers, so it gets its Proxmox host's", root, resource.Address, resource.Place),
				fix+" The change reboots a VM that exists, and cloud-init may then give it new SSH host keys.")
			found.Outputs.WithoutDNS = append(found.Outputs.WithoutDNS, resource.Address)
		}
	}
	return nil
}

// trackedScript lists the files that Git tracks below the folder $1, and none outside a repository.
const trackedScript = `cd -- "$1" || exit
dir=$PWD
until [ -e "$dir/.git" ]; do
	[ -n "$dir" ] || exit 0
	dir=${dir%/*}
done
git ls-files -z -- '*.tfvars' '*.tfvars.json' || exit
printf '\0'
git ls-files -z --deleted -- '*.tfvars' '*.tfvars.json'`

// trackedValues returns the files of variables that Git tracks and that are there.
func trackedValues(ctx context.Context, root tf.Root) ([]string, error) {
	result, err := root.Reader.Query(ctx, step.Sh(trackedScript, root.Dir))
	if err = cmp.Or(err, result.Err("git ls-files")); err != nil {
		return nil, fmt.Errorf("ask Git which files of %s it tracks: %w", root, err)
	}
	names := strings.Split(string(result.Stdout), "\x00")
	end := slices.Index(names, "")
	var files []string
	for _, name := range names[:end] {
		if !slices.Contains(names[end:], name) {
			files = append(files, path.Join(root.Dir, name))
		}
	}
	return files, nil
}

var (
	// aboutASecret matches a name that says where a secret is, or what it is like.
	aboutASecret = regexp.MustCompile(`(?i)[_-](id|name|file|path|ref|url|arn|type|length|ttl|version|policy|auth|authentication)s?$|public`)
	placeholder  = regexp.MustCompile(`(?i)^(|true|false|yes|no|\*+|<.*>|([~.]{0,2}/[\w.-]+)+)$`)

	secretShapes = []struct {
		what  string
		shape *regexp.Regexp
	}{
		{"a private key", regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----`)},
		{"a Proxmox API token", regexp.MustCompile(`![\w.-]+=[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)},
		{"a cluster's join token", regexp.MustCompile(`K10[0-9a-f]{64}::`)},
		{"a URL with a password", regexp.MustCompile(`://[^/\s:@]+:[^/\s@]+@`)},
		{"a password or a token in embedded YAML", regexp.MustCompile(`(?m)^[\s-]*(\w*passw(or)?d|token):[ \t]+["']?[^\s"'#]`)},
	}
)

// secretIn says what secret a literal is or holds, or returns "".
func secretIn(literal tfconfig.Literal) string {
	for _, known := range secretShapes {
		if known.shape.MatchString(literal.Text) {
			return known.what
		}
	}
	if name := literal.Name; literal.Whole && (literal.Sensitive || tfconfig.Credential.MatchString(name) && !aboutASecret.MatchString(name)) && !placeholder.MatchString(literal.Text) {
		return "the value of " + name
	}
	return ""
}

// missingDNS returns what to add to a cloud-init VM that names no DNS servers, or "". What is
// unknown may name some.
func missingDNS(resource tfconfig.Resource) string {
	arguments := map[string]cty.Value{}
	for where, value := range tfconfig.Flatten(resource.Arguments) {
		if text, isText := tfconfig.Text(value); !value.IsNull() && (!isText || text != "") {
			arguments[strings.ReplaceAll(where, "[0]", "")] = value
		}
	}
	has := func(prefixes ...string) bool {
		for where, value := range arguments {
			if slices.ContainsFunc(prefixes, func(prefix string) bool {
				return strings.HasPrefix(where, prefix) || !value.IsKnown() && strings.HasPrefix(prefix, where+".")
			}) {
				return true
			}
		}
		return false
	}
	switch resource.Type {
	case "proxmox_virtual_environment_vm":
		if resource.Arguments.Type().HasAttribute("initialization") && !has("initialization.dns.server", "initialization.network_data_file_id") {
			return `In its initialization block, add dns { servers = ["…"] }.`
		}
	case "proxmox_vm_qemu":
		osType, _ := tfconfig.Text(arguments["os_type"])
		custom, known := tfconfig.Text(arguments["cicustom"])
		ownNetwork := has("cicustom") && (!known || strings.Contains(custom, "network="))
		if (osType == "cloud-init" || has("ipconfig", "ciuser", "cicustom")) && !has("nameserver") && !ownNetwork {
			return `Add nameserver = "…".`
		}
	}
	return ""
}
