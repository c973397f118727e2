package terraform

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/tf"
	"github.com/belay-run/belay/steps/internal/tfconfig"
)

func lintKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "terraform_lint",
		Summary: "Find secrets in a configuration, and cloud-init VMs without DNS servers",
		Details: `It names each place where a password, a token or a private key is written in a .tf file, or in a tfvars file that Git tracks. It never shows the value. Secrets are known by the name that they are given and by their shape, so it can miss one. Placeholders, labels and the names of Secrets are passed over. It also names each state file that Git tracks unencrypted.

A cloud-init VM that names no DNS servers gets those of whichever Proxmox host it is built on. Where a snippet, an unknown value or a module that is not downloaded decides that, it warns that it cannot tell.

It reads only files, and needs neither Terraform nor a provider. With several terraform blocks and no root, it looks at them all.`,
		Example: `check "terraform_lint" "tidy" {
  dir = "~/infra"
}`,
	}, lint{})
}

type lint struct {
	tf.Args
	Ignore []string `arg:"ignore" doc:"What is known and accepted: the names of arguments that hold no secret, the paths of state files, and the addresses of VMs and modules."`
}

type lintOutputs struct {
	Secrets    []string `json:"secrets" doc:"The places of the secrets, as file:line."`
	WithoutDNS []string `json:"without_dns" doc:"The addresses of the VMs that name no DNS servers."`
	UnknownDNS []string `json:"unknown_dns" doc:"The addresses of the VMs and modules of which that cannot be told."`
	States     []string `json:"states" doc:"The state files that Git tracks."`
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
	if found.Satisfied() && len(found.Outputs.UnknownDNS) > 0 {
		found.Summary = "no secrets found; the DNS servers of some VMs could not be told"
	} else if found.Satisfied() {
		found.Summary = "no secrets found, and every cloud-init VM names its DNS servers"
	}
	return found, err
}

func (l lint) examine(ctx context.Context, root tf.Root, found *lintFinding) error {
	config, err := root.Config(ctx)
	if err != nil {
		return err
	}
	git, err := askGit(ctx, root)
	if err != nil {
		return err
	}
	literals, err := config.Literals(git.values...)
	if err != nil {
		return err
	}
	for _, literal := range literals {
		what := secretIn(literal)
		if what == "" || slices.Contains(l.Ignore, literal.Name) || literal.Values() && !slices.Contains(git.values, literal.Path) {
			continue
		}
		fix := "Change the secret. Then take it from a variable with sensitive = true, given in TF_VAR_… or in a tfvars file that Git ignores."
		if literal.Values() {
			fix = "Change the secret. Then move it to TF_VAR_…, or have Git forget the file: git rm --cached, and a line in .gitignore."
		}
		found.Refuse(fmt.Sprintf("%s: %s is written at %s", root, what, literal.Place), fix)
		found.Outputs.Secrets = append(found.Outputs.Secrets, literal.Place)
	}
	for _, name := range git.states {
		if !slices.Contains(l.Ignore, name) {
			found.Refuse(fmt.Sprintf("%s: Git tracks the state file %s, and a state has its secrets in plain text", root, name),
				"Have Git forget the file: git rm --cached, and *.tfstate* in .gitignore. It stays in the history, so change the secrets in it.")
			found.Outputs.States = append(found.Outputs.States, name)
		}
	}
	l.examineDNS(root, config, found)
	return nil
}

func (l lint) examineDNS(root tf.Root, config *tfconfig.Config, found *lintFinding) {
	var unknown []string
	for _, resource := range config.Resources() {
		switch named, fix := namesDNS(resource); {
		case slices.Contains(l.Ignore, resource.Address):
		case named == perhaps:
			unknown = append(unknown, resource.Address)
		case named == absent:
			found.Refuse(fmt.Sprintf("%s: %s (%s) uses cloud-init and names no DNS servers, so it gets its Proxmox host's", root, resource.Address, resource.Place),
				fix+" The change reboots a VM that exists, and cloud-init may then give it new SSH host keys.")
			found.Outputs.WithoutDNS = append(found.Outputs.WithoutDNS, resource.Address)
		}
	}
	if len(unknown) > 0 {
		found.Warn("%s: cannot tell whether DNS servers are named for %s: a snippet decides it, or a value that the files do not give", root, strings.Join(unknown, ", "))
	}
	unread := slices.DeleteFunc(config.UnreadModules(), func(address string) bool { return slices.Contains(l.Ignore, address) })
	if len(unread) > 0 {
		found.Warn("%s: cannot tell whether DNS servers are named for any VM in %s, which init has not downloaded", root, strings.Join(unread, ", "))
	}
	found.Outputs.UnknownDNS = slices.Concat(found.Outputs.UnknownDNS, unknown, unread)
}

// trackedScript lists what Git tracks below the folder $1, and nothing outside a repository. Each list ends in an empty
// name: the files of variables, those of them that are gone or encrypted, and the states that Git has with something readable in them.
const trackedScript = `cd -- "$1" || exit
dir=$PWD
until [ -e "$dir/.git" ]; do
	[ -n "$dir" ] || exit 0
	dir=${dir%/*}
done
having() { git grep --no-full-name --no-color -lzE "$@" || [ $? = 1 ]; }
git ls-files -z -- '*.tfvars' '*.tfvars.json' ':(exclude,attr:filter=git-crypt)' ':(exclude,attr:filter=crypt)' || exit
printf '\0'
git ls-files -z --deleted -- '*.tfvars' '*.tfvars.json' || exit
having '"data": *"ENC[[]|^[$]ANSIBLE_VAULT' -- '*.tfvars' '*.tfvars.json' || exit
printf '\0'
having --cached '"mode": *"(managed|data)"|"(primary|backend)": *[{]' -- '*.tfstate' '*.tfstate.*'`

// tracked is what Git tracks of a configuration.
type tracked struct {
	values []string // the paths of the files of variables that are there
	states []string // relative to the root
}

func askGit(ctx context.Context, root tf.Root) (tracked, error) {
	result, err := root.Reader.Query(ctx, step.Sh(trackedScript, root.Dir))
	if err = cmp.Or(err, result.Err("git")); err != nil {
		return tracked{}, fmt.Errorf("ask Git which files of %s it tracks: %w", root, err)
	}
	var lists [3][]string
	at := 0
	for name := range strings.SplitSeq(string(result.Stdout), "\x00") {
		if name == "" {
			at++
		} else if at < len(lists) {
			lists[at] = append(lists[at], name)
		}
	}
	found := tracked{states: lists[2]}
	for _, name := range lists[0] {
		if !slices.Contains(lists[1], name) {
			found.values = append(found.values, path.Join(root.Dir, name))
		}
	}
	return found, nil
}
