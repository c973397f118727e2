package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/ansible"
	"github.com/belay-run/belay/internal/inventory"
)

// The variables of an Ansible host that mean something to belay.
const (
	vmidVar    = "vmid"
	clusterVar = "belay_cluster"
)

var (
	// hclStart matches the first line of an inventory in HCL, and of none of Ansible's.
	hclStart = regexp.MustCompile(`^[\s\x{a0}]*(//|/\*|vars[\s\x{a0}]*=|\w+[\s\x{a0}]*["“„{]|\w+[\s\x{a0}]+[\w-]+[\s\x{a0}]*\{)`)
	// secretName matches the names of Ansible variables whose values are taken for secrets.
	secretName = regexp.MustCompile(`(?i)password|passwd|passphrase|secret|token|credential|(^|[_-])(pass|pwd?|psk|(api)?key)$|^vault_`)
)

// isAnsible tells an inventory's format by its first line. The name counts only where that line
// could be a host of an INI file or a slip in HCL.
func isAnsible(path string, text []byte) bool {
	line := ansible.FirstLine(text)
	if line == nil && filepath.Ext(path) == ".hcl" || hclStart.Match(line) {
		return false
	}
	return filepath.Ext(path) != ".hcl" || ansible.IsYAML(text) || strings.HasPrefix(string(line), "[") || strings.Contains(string(line), " ansible_")
}

type ansibleSettings struct {
	Groups      map[string][]string `arg:"groups"`
	Clusters    map[string][]string `arg:"clusters"`
	VMIDVar     string              `arg:"vmid_var"`
	PlaybookDir step.LocalPath      `arg:"playbook_dir"`
	Expose      []string            `arg:"expose"`
	IgnoreVars  []string            `arg:"ignore_vars"`
	IgnoreFiles []string            `arg:"ignore_files"`
}

// Validate implements [step.Validator].
func (s ansibleSettings) Validate() []step.Mistake {
	for name := range s.Groups {
		if !inventoryName.MatchString(name) || name == inventory.All || name == step.Local {
			return []step.Mistake{{Arg: "groups", Reason: fmt.Sprintf("%q cannot be the name of a group.", name)}}
		}
	}
	return nil
}

// ansibleSource is an Ansible inventory, with what its block says of it.
type ansibleSource struct {
	ansibleSettings
	*ansible.Site
	attrs hclsyntax.Attributes
}

// readAnsible returns nil if the inventory cannot be read. Its text is not kept for messages to
// quote, since any line of it may hold a password.
func (d *inventoryDecoder) readAnsible(path string, block *hclsyntax.Block, read func(string) ([]byte, error)) *ansibleSource {
	source := &ansibleSource{ansibleSettings: ansibleSettings{VMIDVar: vmidVar, PlaybookDir: step.LocalPath(d.scope.dir)}}
	var at hcl.Range
	if block != nil {
		d.settings(block, &source.ansibleSettings, "An ansible block")
		source.attrs, at = block.Body.Attributes, block.LabelRanges[0]
	}
	options := ansible.Options{Source: filepath.Clean(path), PlaybookDir: filepath.Clean(string(source.PlaybookDir)), IgnoreVars: source.IgnoreVars, Read: read}
	options.Env, options.SystemCfg = os.LookupEnv, "/etc/ansible/ansible.cfg"
	for _, file := range source.IgnoreFiles {
		options.IgnoreFiles = append(options.IgnoreFiles, filepath.Clean(resolvePath(d.scope.dir, file)))
	}
	var err error
	source.Site, err = ansible.Load(options)
	if gap, ok := errors.AsType[*ansible.Gap](err); ok && gap.Line > 0 {
		d.report(lineOf(gap.File, gap.Line), "Invalid Ansible inventory", "%s", sentence(errors.New(gap.Reason)))
		return nil
	} else if err != nil {
		d.report(at, "Unreadable inventory", "%s", sentence(err))
		return nil
	}
	for _, text := range source.Notices {
		d.notice("%s", text)
	}
	d.checkMembers(source, "groups", source.ansibleSettings.Groups)
	d.checkMembers(source, "clusters", source.Clusters)
	d.inv.Declared = slices.Concat(d.inv.Declared, source.Site.Groups, sortedKeys(source.ansibleSettings.Groups))
	return source
}

func (d *inventoryDecoder) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.inv.Notices, text) {
		d.inv.Notices = append(d.inv.Notices, text)
	}
}

// checkMembers reports the names in a mapping that match nothing, and so would select no host.
func (d *inventoryDecoder) checkMembers(source *ansibleSource, arg string, mapping map[string][]string) {
	known := slices.Clone(source.Site.Groups)
	for _, host := range source.Hosts {
		known = append(known, host.Name)
	}
	for _, name := range slices.Concat(slices.Collect(maps.Values(mapping))...) {
		if !slices.Contains(known, name) {
			d.report(source.attrs[arg].Expr.Range(), fmt.Sprintf("Unknown group %q", name), "The Ansible inventory has no such group or host. %s", Suggest(name, known))
		}
	}
}

// keysFor returns the keys of a mapping whose groups or hosts include host.
func keysFor(host ansible.Host, mapping map[string][]string) []string {
	return slices.DeleteFunc(sortedKeys(mapping), func(key string) bool {
		return !slices.ContainsFunc(mapping[key], func(name string) bool {
			return name == inventory.All || name == host.Name || slices.Contains(host.Groups, name)
		})
	})
}

// importHosts adds the hosts of source. What Ansible says of one is laid over the defaults, and
// a host block of the same name over that.
func (d *inventoryDecoder) importHosts(source *ansibleSource, blocks map[string]*hclsyntax.Block) {
	own := ansible.Own{ReadsSSHConfig: func(path string) bool {
		return filepath.Clean(resolvePath(string(source.PlaybookDir), path)) == resolvePath("", cmp.Or(d.sshConfig, "~/.ssh/config"))
	}}
	for name := range d.places[""] {
		own.Defaults = append(own.Defaults, ansible.Setting(name))
	}
	for _, from := range source.Hosts {
		at, connection := lineOf(from.File, from.Line), from.Connection(own)
		switch {
		case from.Name == step.Local && connection.Local:
		case from.Name == step.Local || from.Name == inventory.All:
			d.report(at, "Reserved name", "%s", reservedNames)
		case d.imported[from.Name]:
			d.report(at, "Duplicate host", "%q is in two Ansible inventories. Put both files in a folder, and name that in one block.", from.Name)
		default:
			d.imported[from.Name] = true
			d.importHost(source, from, connection, blocks[from.Name])
		}
	}
}

func (d *inventoryDecoder) importHost(source *ansibleSource, from ansible.Host, c ansible.Connection, block *hclsyntax.Block) {
	s, own := d.defaultsFor(from.Name), hclsyntax.Attributes{}
	s.Address, s.Port, s.User = c.Address, cmp.Or(c.Port, s.Port), cmp.Or(c.User, s.User)
	s.IdentityFile = cmp.Or(step.LocalPath(resolvePath(string(source.PlaybookDir), c.IdentityFile)), s.IdentityFile)
	s.KnownHosts = cmp.Or(step.LocalPath(resolvePath(string(source.PlaybookDir), c.KnownHosts)), s.KnownHosts)
	s.Sudo = *cmp.Or(c.Sudo, &s.Sudo) && !c.Local
	if c.Local || c.ProxyJump != "" || c.ProxyCommand != "" {
		s.Jump = ""
	}
	cluster, unknownCluster := d.clusterOf(source, from)
	s.Cluster = cmp.Or(cluster, s.Cluster)
	if block != nil {
		d.settings(block, &s, "A host")
		own = block.Body.Attributes
	}
	d.place(from.Name, own)

	// A mapped name replaces Ansible's group of that name, which may mean something else there.
	groups := slices.DeleteFunc(slices.Clone(from.Groups), func(name string) bool { return source.ansibleSettings.Groups[name] != nil })
	s.Groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Groups, groups, keysFor(from, source.ansibleSettings.Groups)))))

	vars := maps.Clone(d.defaultVars)
	maps.DeleteFunc(vars, func(name string, _ cty.Value) bool { _, set := from.Vars[source.nameOf(name)]; return set })
	host := s.host(from.Name, d.values(vars, own["vars"]))
	host.Local, host.ProxyJump, host.ProxyCommand = c.Local && own["address"] == nil, c.ProxyJump, c.ProxyCommand
	host.Password, host.SudoPassword = c.Password, c.SudoPassword
	if s.User != cmp.Or(c.User, d.defaults.User) { // they are another account's
		host.Password, host.SudoPassword = "", ""
	}
	host.Import = &inventory.Import{Lookup: d.lookup(source, from), Exposed: source.Expose}
	if host.Unusable = unusable(from, s, c.Doubts, own); host.Unusable == "" && unknownCluster != nil && own["cluster"] == nil {
		host.Unusable = fmt.Sprintf("its cluster is not known: %v; give \"clusters\" in an ansible block", unknownCluster)
	}
	vmid, _ := from.Var(source.VMIDVar)
	d.takeVMID(&host, vmid)
	d.inv.Hosts = append(d.inv.Hosts, host)
}

// nameOf returns what Ansible calls a variable.
func (s *ansibleSource) nameOf(name string) string {
	if name == vmidVar {
		return s.VMIDVar
	}
	return name
}

func (d *inventoryDecoder) clusterOf(source *ansibleSource, host ansible.Host) (string, *ansible.Gap) {
	if clusters := keysFor(host, source.Clusters); len(clusters) > 1 {
		d.report(source.attrs["clusters"].Expr.Range(), "Host in two clusters", "%s is in %s.", host.Name, strings.Join(clusters, " and "))
	} else if len(clusters) == 1 {
		return clusters[0], nil
	}
	v, set := host.Var(clusterVar)
	if !set || v.Gap != nil || v.Value.IsNull() {
		return "", v.Gap
	}
	name, err := convert.Convert(v.Value, cty.String)
	if err != nil {
		return "", &ansible.Gap{Place: v.Place, Reason: clusterVar + " must be one name"}
	}
	return name.AsString(), nil
}

// takeVMID gives the host its vmid whatever the runbook names, since kinds look at it too.
func (d *inventoryDecoder) takeVMID(host *inventory.Host, v ansible.Var) {
	if _, set := host.Vars[vmidVar]; set || v.File == "" || v.Gap == nil && v.Value.IsNull() {
		return
	}
	if v.Gap == nil {
		if number, err := convert.Convert(v.Value, cty.Number); err == nil && number.AsBigFloat().IsInt() {
			vars := inventory.Values{vmidVar: number}
			maps.Copy(vars, host.Vars)
			host.Vars = vars
			return
		}
		v.Gap = &ansible.Gap{Place: v.Place, Reason: "it is not a whole number"}
	}
	d.notice("the vmid at %v; kinds look for that guest by its name", v.Gap)
}

// unusable says why a host must not be contacted, if a doubt stands that its own block does not settle.
func unusable(host ansible.Host, s hostSettings, doubts []ansible.Doubt, own hclsyntax.Attributes) string {
	for _, doubt := range doubts {
		remedy := fmt.Sprintf("give %q in a host block", doubt.Setting)
		switch {
		case own[string(doubt.Setting)] != nil:
			continue
		case doubt.Var == "":
			return fmt.Sprintf("its %s may be in %s, but %s; %s, or list the file in \"ignore_files\" of an ansible block", doubt.Setting, doubt.File, doubt.Reason, remedy)
		case doubt.Var == "ansible_connection":
			remedy = "change it"
		case doubt.Setting == ansible.Route:
			remedy = "set up the route in ~/.ssh/config"
		}
		return fmt.Sprintf("its %s cannot be used: %v; %s, or list the variable in \"ignore_vars\" of an ansible block", doubt.Var, doubt.Gap, remedy)
	}
	s.Address, s.Groups = cmp.Or(s.Address, host.Name), nil
	if mistakes := s.Validate(); len(mistakes) > 0 {
		return fmt.Sprintf("its %s, from %v, its variables or ansible.cfg, is not valid: %s", mistakes[0].Arg, host.Place, strings.TrimSuffix(mistakes[0].Reason, "."))
	}
	return ""
}

// lookup returns a host's [inventory.Import.Lookup]. A value becomes a known secret only once it
// is looked up: masking an unused password that is also a user's name would give it away.
func (d *inventoryDecoder) lookup(source *ansibleSource, host ansible.Host) func(string) (cty.Value, bool, error) {
	return func(name string) (cty.Value, bool, error) {
		switch v, set := host.MarkedVar(source.nameOf(name), markCredentials); {
		case v.Gap != nil:
			return cty.NilVal, false, fmt.Errorf("at %w", v.Gap)
		case set:
			d.scope.world.conceal(v.Value)
			return v.Value, true, nil
		case len(host.Gaps) > 0 && !slices.Contains(source.IgnoreVars, name):
			return cty.NilVal, false, fmt.Errorf("only %s could have it, and %s", host.Gaps[0].File, host.Gaps[0].Reason)
		}
		return cty.NilVal, false, nil
	}
}

// markCredentials marks the text and the numbers in value that stand under a secret's name.
// name may be a path with dots.
func markCredentials(name string, value cty.Value) cty.Value {
	marked, _ := cty.Transform(value, func(path cty.Path, part cty.Value) (cty.Value, error) { // it returns no error
		named := slices.ContainsFunc(strings.Split(name, "."), secretName.MatchString) || slices.ContainsFunc(path, func(s cty.PathStep) bool {
			attr, ok := s.(cty.GetAttrStep)
			return ok && secretName.MatchString(attr.Name)
		})
		if named && (part.Type() == cty.String || part.Type() == cty.Number) {
			return part.Mark(sensitiveMark), nil
		}
		return part, nil
	})
	return marked
}

// importHint says where the groups that built-in runbooks expect come from, if name is one of them.
func importHint(inv *inventory.Inventory, name string) string {
	if inv == nil || !inv.Imports() || !slices.Contains([]string{"proxmox", "servers", "agents"}, name) {
		return ""
	}
	return fmt.Sprintf(` To say which Ansible groups are meant, add [%s:children] there, or give groups = { %[1]s = ["…"] } in an ansible block.`, name)
}
