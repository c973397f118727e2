package config

import (
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/secret"
)

// DefaultInventory is the file that is read when none is named.
const DefaultInventory = "inventory.hcl"

const reservedNames = `"local" is the operator's machine and "all" is every host. Choose another name.`

var (
	inventoryName  = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:-]*$`)
	credentialName = regexp.MustCompile(`(?i)token|secret|pass|key|credential|encryption|conn_str`)
	loginName      = regexp.MustCompile(`^[^-\s\pC][^\s\pC]*$`)
)

// hostSettings are the arguments of a host, and but for the address of defaults.
type hostSettings struct {
	Address      string         `arg:"address"`
	Port         int            `arg:"port"`
	User         string         `arg:"user"`
	IdentityFile step.LocalPath `arg:"identity_file"`
	KnownHosts   step.LocalPath `arg:"known_hosts"`
	Jump         string         `arg:"jump"`
	Sudo         bool           `arg:"sudo"`
	Jobs         bool           `arg:"jobs"`
	Groups       []string       `arg:"groups"`
	Cluster      string         `arg:"cluster"`
}

// Validate implements [step.Validator].
func (h hostSettings) Validate() []step.Mistake {
	var mistakes []step.Mistake
	add := func(arg, reason string) { mistakes = append(mistakes, step.Mistake{Arg: arg, Reason: reason}) }
	if _, err := netip.ParseAddr(strings.Trim(h.Address, "[]")); err != nil && h.Address != "" &&
		(!inventoryName.MatchString(h.Address) || strings.Contains(h.Address, ":")) {
		add("address", `Give a host name or an IP address alone. The port goes in "port" and the login in "user".`)
	}
	if h.Port < 0 || h.Port > 65535 {
		add("port", "A port is a number from 1 to 65535.")
	}
	if h.User != "" && !loginName.MatchString(h.User) {
		add("user", "A login name has no spaces, and does not begin with a hyphen.")
	}
	if slices.ContainsFunc(h.Groups, func(name string) bool { return !inventoryName.MatchString(name) }) {
		add("groups", "A group's name holds only letters, digits, dots, underscores and hyphens.")
	}
	return mistakes
}

type terraformSettings struct {
	Dir       string            `arg:"dir,required"`
	On        string            `arg:"on"`
	Binary    string            `arg:"binary"`
	Workspace string            `arg:"workspace"`
	VarFiles  []string          `arg:"var_files"`
	Env       map[string]string `arg:"env"`
}

type inventoryDecoder struct {
	syntaxChecker
	scope *Scope
	inv   *inventory.Inventory
	names map[string]hcl.Range
	// places holds where each host or terraform block, or under "" the defaults, said something.
	places map[string]hclsyntax.Attributes

	defaults    hostSettings
	defaultVars inventory.Values
	imported    map[string]bool // the hosts from Ansible
	sshConfig   string
}

// Inventory reads an inventory in HCL, or one of Ansible's. With no path it reads [DefaultInventory],
// and if that is not there, returns an inventory with no hosts and no Path. It is nil if it cannot be parsed.
func (l *Loader) Inventory(path string) (*inventory.Inventory, hcl.Diagnostics) {
	inv := &inventory.Inventory{Path: resolvePath(l.Dir, path)}
	if path == "" {
		inv.Path = filepath.Join(l.Dir, DefaultInventory)
	}
	text, err := ReadText(inv.Path)
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		inv.Path = ""
		inv.Index()
		return inv, nil
	} else if err != nil && !errors.Is(err, syscall.EISDIR) {
		return nil, mistake(hcl.Range{}, "Unreadable inventory", "%s", sentence(err))
	}
	// What the inventory reads is kept as part of it, if at all, and not as the run's input.
	world := &World{Loader: &Loader{Secrets: l.Secrets, Inputs: new(Inputs)}}
	d := &inventoryDecoder{
		scope: &Scope{world: world, dir: filepath.Dir(inv.Path)}, inv: inv, defaults: hostSettings{Jobs: true},
		names: map[string]hcl.Range{}, places: map[string]hclsyntax.Attributes{}, imported: map[string]bool{}, sshConfig: l.SSHConfig,
	}
	if err != nil || isAnsible(inv.Path, text) {
		d.scope.dir = l.Dir // as for Ansible's own commands
		source := d.readAnsible(inv.Path, nil, func(file string) ([]byte, error) {
			if file == filepath.Clean(inv.Path) { // a pipe can be read only once
				return text, nil
			}
			return ReadText(file)
		})
		if source == nil {
			return nil, d.diags
		}
		d.importHosts(source, nil)
	} else if body, diags := l.parse(inv.Path, text); body == nil {
		return nil, diags
	} else if !d.decode(body) {
		return nil, d.diags
	}
	inv.Index()
	d.checkHosts()
	return inv, d.diags
}

// decode reports whether all the hosts could be found.
func (d *inventoryDecoder) decode(body *hclsyntax.Body) bool {
	d.only(body, "An inventory", []string{"vars"}, []string{"defaults", "host", "ansible", "terraform", "notify"})
	d.inv.Vars = d.values(nil, body.Attributes["vars"])

	var hosts []*hclsyntax.Block
	byName := map[string]*hclsyntax.Block{}
	for _, block := range body.Blocks {
		switch {
		case block.Type == "defaults" && d.labelled(block) && d.unique(d.names, "block", "defaults", block.TypeRange):
			d.settings(block, &d.defaults, "The defaults block", "address")
			d.places[""], d.defaultVars = block.Body.Attributes, d.values(nil, block.Body.Attributes["vars"])
		case block.Type == "notify":
			d.notify(block)
		case block.Type != "host" && block.Type != "terraform" || !d.labelled(block, "NAME") || !d.name(block):
		case block.Type == "host":
			hosts, byName[block.Labels[0]] = append(hosts, block), block
		default:
			d.terraform(block)
		}
	}
	for _, block := range body.Blocks {
		if block.Type == "ansible" && d.labelled(block, "PATH") {
			source := d.readAnsible(resolvePath(d.scope.dir, block.Labels[0]), block, ReadText)
			if source == nil {
				return false
			}
			d.importHosts(source, byName)
		}
	}
	for _, block := range hosts {
		if name := block.Labels[0]; !d.imported[name] {
			s := d.defaultsFor(name)
			d.settings(block, &s, "A host")
			d.place(name, block.Body.Attributes)
			d.inv.Hosts = append(d.inv.Hosts, s.host(name, d.values(d.defaultVars, block.Body.Attributes["vars"])))
		}
	}
	return true
}

func (d *inventoryDecoder) name(block *hclsyntax.Block) bool {
	switch name, at := block.Labels[0], block.LabelRanges[0]; {
	case !inventoryName.MatchString(name):
		d.report(at, "Invalid name", "A name holds only letters, digits, dots, underscores and hyphens, and does not begin with a hyphen.")
	case block.Type == "host" && (name == step.Local || name == inventory.All):
		d.report(at, "Reserved name", "%s", reservedNames)
	default:
		return d.unique(d.names, block.Type, name, at)
	}
	return false
}

// settings fills target, a pointer to an argument struct, from a block.
func (d *inventoryDecoder) settings(block *hclsyntax.Block, target any, owner string, except ...string) {
	value := reflect.ValueOf(target).Elem()
	var names []string
	if block.Type == "host" || block.Type == "defaults" {
		names = []string{"vars"}
	}
	for _, arg := range argumentsOf(value.Type()) {
		if !slices.Contains(except, arg.Name) {
			names = append(names, arg.Name)
		}
		if arg.Required && block.Body.Attributes[arg.Name] == nil {
			d.report(block.DefRange(), "Missing argument", "%s needs %q.", owner, arg.Name)
		}
	}
	d.only(block.Body, owner, names, nil)
	d.diags = append(d.diags, d.scope.bind(value, block.Body.Attributes, block.DefRange()).diags...)
}

func (d *inventoryDecoder) defaultsFor(host string) hostSettings {
	s := d.defaults
	if s.Jump == host { // the defaults' jump host is reached directly
		s.Jump = ""
	}
	return s
}

// place notes where a host's settings stand: in its own block, or else in the defaults.
func (d *inventoryDecoder) place(host string, own hclsyntax.Attributes) {
	d.places[host] = hclsyntax.Attributes{}
	maps.Copy(d.places[host], d.places[""])
	maps.Copy(d.places[host], own)
}

func (h hostSettings) host(name string, vars inventory.Values) inventory.Host {
	return inventory.Host{
		Name: name, Address: strings.Trim(h.Address, "[]"), Port: h.Port, User: h.User,
		IdentityFile: string(h.IdentityFile), KnownHosts: string(h.KnownHosts), Jump: h.Jump,
		Sudo: h.Sudo, Attached: !h.Jobs, Groups: h.Groups, Cluster: h.Cluster, Vars: vars,
	}
}

func (d *inventoryDecoder) terraform(block *hclsyntax.Block) {
	s := terraformSettings{On: step.Local}
	d.settings(block, &s, "A terraform block")
	if s.On == step.Local {
		s.Dir = resolvePath(d.scope.dir, s.Dir)
	}
	for name, value := range s.Env {
		if credentialName.MatchString(name) && len(value) >= secret.MinDerived {
			d.scope.world.Secrets.Add(value)
		}
	}
	d.places["terraform "+block.Labels[0]] = block.Body.Attributes
	d.inv.Terraform = append(d.inv.Terraform, step.Terraform{
		Name: block.Labels[0], Dir: s.Dir, On: s.On, Binary: s.Binary, Workspace: s.Workspace, VarFiles: s.VarFiles, Env: s.Env,
	})
}

// values returns base with the values of a vars argument laid over it.
func (d *inventoryDecoder) values(base inventory.Values, attr *hclsyntax.Attribute) inventory.Values {
	if attr == nil {
		return base
	}
	value, diags := d.scope.evaluate(attr.Expr)
	if d.diags = append(d.diags, diags...); diags.HasErrors() {
		return base
	}
	value, marks := value.Unmark()
	if kind := value.Type(); value.IsNull() || !kind.IsObjectType() && !kind.IsMapType() {
		d.report(attr.Expr.Range(), "Wrong type", `"vars" must be a map: { name = value }.`)
		return base
	}
	merged := map[string]cty.Value{}
	maps.Copy(merged, base)
	for name, element := range value.AsValueMap() {
		merged[name] = element.WithMarks(marks)
	}
	return merged
}

// checkHosts checks what one block says of others.
func (d *inventoryDecoder) checkHosts() {
	var names []string
	for _, host := range d.inv.Hosts {
		names = append(names, host.Name)
	}
	for _, host := range d.inv.Hosts {
		attrs := d.places[host.Name]
		for _, group := range host.Groups {
			if _, clash := d.inv.Host(group); clash && host.Import == nil {
				d.report(attrs["groups"].Expr.Range(), "Duplicate name", "%q is a host, so it cannot be a group too.", group)
			}
		}
		if host.Jump == "" {
			continue
		}
		if !slices.Contains(names, host.Jump) {
			d.report(attrs["jump"].Expr.Range(), "Unknown jump host", `The inventory has no host %q. %s`+
				` For a name from ~/.ssh/config, an empty host block is enough.`, host.Jump, didYouMean(host.Jump, names))
		}
		chain := []string{host.Name}
		for hop := host; hop.Jump != "" && !slices.Contains(chain[1:], hop.Jump); hop, _ = d.inv.Host(hop.Jump) {
			if chain = append(chain, hop.Jump); hop.Jump == host.Name {
				d.report(attrs["jump"].Expr.Range(), "Cycle of jump hosts", "%s.", strings.Join(chain, " → "))
			}
		}
	}
	for _, root := range d.inv.Terraform {
		if _, known := d.inv.Host(root.On); !known && root.On != "" {
			d.report(d.places["terraform "+root.Name]["on"].Expr.Range(), "Unknown host", "The inventory has no host %q. %s", root.On, Suggest(root.On, names))
		}
	}
}
