package tfconfig

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/belay-run/belay/internal/seeded"
)

// folder is files by their path from /infra.
type folder map[string]string

func (f folder) List(dir string) ([]string, error) {
	var names []string
	for name := range f {
		if full := path.Join("/infra", name); path.Dir(full) == dir {
			names = append(names, path.Base(full))
		}
	}
	return names, nil
}

func (f folder) Read(wanted string) (File, error) {
	for name, text := range f {
		if path.Join("/infra", name) == wanted {
			return File{Path: wanted, Text: []byte(strings.ReplaceAll(text, "§", "pve1"))}, nil
		}
	}
	return File{}, fs.ErrNotExist
}

// with returns the files with value in the place of each §.
func (f folder) with(value string) folder {
	filled := folder{}
	for name, text := range f {
		filled[name] = strings.ReplaceAll(text, "§", value)
	}
	return filled
}

type move struct {
	files   folder
	address string // by default vm.a
	options Options
	others  []string
}

// to returns the files after the move, and what was refused.
func (m move) to(t rapid.TB, node string) (folder, string) {
	t.Helper()
	m.options.Dir = "/infra"
	if m.address == "" {
		m.address = "vm.a"
	}
	config, err := Load(m.files, m.options)
	if err != nil {
		t.Fatal(err)
	} else if _, found := config.Resource(m.address); !found {
		t.Fatalf("there is no %s in %v", m.address, config.Resources())
	}
	splices, problems := config.Rewrite(m.address, []Want{{"node_name", node}}, m.others)
	edited := m.files.with("pve1")
	for _, s := range splices {
		name := strings.TrimPrefix(s.Path, "/infra/")
		text, ok := Apply([]byte(edited[name]), []Splice{s})
		if again, _ := Apply(text, []Splice{s}); !ok || string(again) != string(text) {
			t.Fatalf("%+v does not apply, or not twice", s)
		}
		edited[name] = string(text)
	}
	var refused string
	for _, problem := range problems {
		refused += problem.Reason + "\n" + problem.Fix
	}
	return edited, refused
}

func vm(name string, lines ...string) string {
	return fmt.Sprintf("resource \"vm\" %q {\n%s\n}\n", name, strings.Join(lines, "\n"))
}

const (
	fromVariable = "variable \"node\" {}\nresource \"vm\" \"a\" { node_name = var.node }\n"
	fromMap      = "variable \"vms\" {}\nresource \"vm\" \"a\" {\nfor_each = var.vms\nnode_name = each.value.node\n}\n"
)

// In these files, § is the one string that must change.
func TestTheOneStringChanges(t *testing.T) {
	for name, m := range map[string]move{
		"a literal":           {files: folder{"main.tf": vm("a", `node_name   =   "§" # pve1`, `clone { node_name = "pve1" }`) + vm("b", `node_name = "pve1"`)}},
		"as Windows saves it": {files: folder{"main.tf": "\uFEFF# é\r\nresource \"vm\" \"a\" {\r\n\tnode_name=\"§\"\r\n}"}},
		"a default":           {files: folder{"main.tf": `variable "node" { default = "§" }` + "\n" + vm("a", `node_name = "${var.node}"`)}},
		"a local":             {files: folder{"main.tf": "locals {\nn = { a = \"§\", b = \"pve1\" }\nm = local.n[\"a\"]\n}\n" + vm("a", "node_name = local.m")}},
		"tfvars over a default and the environment": {
			files:   folder{"main.tf": strings.Replace(fromVariable, "{}", `{ default = "pve1" }`, 1), "terraform.tfvars": `node = "§"`},
			options: Options{Vars: map[string]string{"node": "pve1"}},
		},
		"the last auto file": {files: folder{
			"main.tf": fromVariable, "terraform.tfvars": `node = "pve1"`, "a.auto.tfvars": `node = "pve1"`,
			"b.auto.tfvars.json": `{"x": "pve1",` + "\n" + ` "node" : "§"}`, "other.tfvars": `node = "pve9"`,
		}},
		"a var file, whatever the workspaces": {
			files:   folder{"main.tf": fromVariable, "z.auto.tfvars": `node = "pve1"`, "env/prod.tfvars": `node = "§"`},
			options: Options{VarFiles: []string{"/infra/env/prod.tfvars"}}, others: []string{"staging"},
		},
		"a workspace's own": {
			files:   folder{"main.tf": `locals { n = { prod = "§", staging = "pve1" } }` + "\n" + vm("a", "node_name = local.n[terraform.workspace]")},
			options: Options{Workspace: "prod"}, others: []string{"staging"},
		},
		"a for_each map": {
			files:   folder{"main.tf": fromMap, "terraform.tfvars": `vms = { "w.1[\"x\"]" = { node = "§" }, w2 = { node = "pve1" } }`},
			address: `vm.a["w.1[\"x\"]"]`,
		},
		"a list made into a map": {
			files: folder{"main.tf": `
variable "vms" { type = list(object({ name = string, node = optional(string), cores = optional(number, 2) })) }
locals { all = { for vm in var.vms : vm.name => merge(vm, { ip = data.ipam.x[vm.name].ip }) } }
` + vm("a", "for_each = local.all", `node_name = coalesce(each.value.node, "pve1")`, `name = "${each.key}-${each.value.ip}"`) +
				vm("dns", "for_each = vm.a", "ip = vm.a[each.key].ipv4[0]", "depends_on = [vm.a]") +
				`output "nodes" { value = [for v in vm.a : v.node_name] }`,
				"terraform.tfvars": `vms = [{ name = "w1", node = "§" }, { name = "w2", node = "pve1" }, { name = "w3" }]`},
			address: `vm.a["w1"]`,
		},
		"a condition on the key": {
			files:   folder{"main.tf": vm("a", "count = 2", `node_name = count.index == 1 ? "§" : "pve1"`)},
			address: "vm.a[1]",
		},
		"an element by count": {
			files:   folder{"main.tf": `variable "nodes" { default = ["pve1", "§"] }` + "\n" + vm("a", "count = 2", "node_name = var.nodes[count.index]")},
			address: "vm.a[1]",
		},
		"a module's argument": {
			files: folder{
				"main.tf":    "module \"x\" {\nsource = \"./vm\"\nnode = \"§\"\n}\nmodule \"y\" {\nsource = \"./vm\"\nnode = \"pve1\"\n}",
				"vm/main.tf": fromVariable,
			},
			address: "module.x.vm.a",
		},
		"through two modules, one downloaded": {
			files: folder{
				"main.tf":                          "module \"x\" {\nsource = \"./site\"\nfor_each = { k = \"§\", l = \"pve1\" }\nnode = each.value\n}",
				"site/main.tf":                     "variable \"node\" {}\nmodule \"y\" {\nsource = \"example/vm/pve\"\nvms = { w = { node = var.node } }\n}",
				".terraform/modules/modules.json":  `{"Modules": [{"Key": "x.y", "Dir": ".terraform/modules/x.y"}]}`,
				".terraform/modules/x.y/module.tf": fromMap,
			},
			address: `module.x["k"].module.y.vm.a["w"]`,
		},
		"an override": {files: folder{"main.tf": vm("a", `node_name = "pve1"`), "a_override.tf": vm("a", `node_name = "§"`)}},
		"a .tofu file": {
			files:   folder{"main.tf": vm("a", `node_name = "pve1"`), "main.tofu": vm("a", `node_name = "§"`)},
			options: Options{OpenTofu: true},
		},
		"not a .tofu file": {files: folder{"main.tf": vm("a", `node_name = "§"`), "main.tofu": vm("a", `node_name = "pve1"`)}},
		"JSON": {files: folder{"main.tf.json": `{"variable": {"node": {"type": "string", "default": "§"}},
			"resource": {"vm": {"a": {"node_name": "${var.node}"}, "b": {"node_name": "pve1"}}}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			edited, refused := m.to(t, "pve-four")
			if diff := cmp.Diff(m.files.with("pve-four"), edited); diff != "" {
				t.Errorf("%s\n%s", refused, diff)
			}
		})
	}
}

func TestWhatIsRefused(t *testing.T) {
	shared := func(more string) move {
		return move{files: folder{"main.tf": fromVariable + more, "terraform.tfvars": `node = "pve1"`}}
	}
	computed := func(expr string) move {
		return move{files: folder{"main.tf": vm("a", "node_name = "+expr), "vms.yaml": "a: pve1"}}
	}
	for name, c := range map[string]struct {
		move
		says string
	}{
		"another VM":        {shared(vm("b", "node_name = var.node")), "terraform.tfvars:1, which it shares with node_name of vm.b (main.tf:4)\nAt main.tf:2, write node_name = \"pve4\"."},
		"a provider":        {shared(`provider "p" { endpoint = "https://${var.node}:8006" }`), "endpoint of provider.p"},
		"a data source":     {shared(`data "d" "x" { node = var.node }`), "data.d.x"},
		"something unknown": {shared(vm("b", `name = "${random_id.x.hex}-${var.node}"`)), "the expression at main.tf:4"},
		"an unknown local":  {shared(`locals { x = [for i in data.d.x.all : "${i}${var.node}"] }` + "\n" + vm("b", "x = local.x")), "main.tf:3"},
		"unknown instances": {shared(vm("b", "for_each = data.d.x.all", "node = var.node")), "vm.b[?]"},
		"an absent module":  {shared("module \"m\" {\nsource = \"example/x/y\"\nnode = var.node\n}"), "node of module.m"},
		"a follower":        {shared(vm("snippet", "node_name = vm.a.node_name")), "vm.snippet (main.tf:4) follows it"},
		"a validation": {move{files: folder{
			"main.tf": strings.Replace(fromVariable, "{}", "{\ndefault = \"pve1\"\nvalidation { condition = contains([\"pve1\"], var.node) }\n}", 1),
		}}, "would not pass validation[0].condition of var.node (main.tf:3)"},
		"a file that may be given": {move{files: folder{
			"main.tf": strings.Replace(fromVariable, "{}", `{ default = "pve1" }`, 1), "prod.tfvars": `node = "pve1"`,
		}}, "unless Terraform is given prod.tfvars"},
		"a dynamic block":    {shared(vm("b", "dynamic \"ssh\" {\nfor_each = [var.node]\ncontent { host = ssh.value }\n}")), "ssh[0].host of vm.b"},
		"a look-up by node":  {shared(`locals { bridge = { pve1 = "a", pve4 = "b" } }` + "\n" + vm("b", "x = local.bridge[var.node]")), "x of vm.b"},
		"its own clone":      {move{files: folder{"main.tf": `locals { n = "pve1" }` + "\n" + vm("a", "node_name = local.n", "clone { node_name = local.n }")}}, "clone[0].node_name of vm.a"},
		"another workspace":  {move{files: folder{"main.tf": vm("a", `node_name = "pve1"`)}, others: []string{"staging"}}, "in the workspace staging"},
		"its fellows":        {move{files: folder{"main.tf": vm("a", "count = 2", `node_name = "pve1"`)}, address: "vm.a[1]"}, `node_name = count.index == 1 ? "pve4" : "pve1"`},
		"its key":            {move{files: folder{"main.tf": vm("a", `for_each = toset(["pve1"])`, "node_name = each.value")}, address: `vm.a["pve1"]`}, `each.key == "pve1" ? "pve4" : each.value`},
		"a function":         {computed(`lower("pve1")`), "computed"},
		"a template":         {computed(`"pve${1}"`), "computed"},
		"a condition":        {computed(`true ? "pve1" : "pve2"`), "is computed, at main.tf:2"},
		"YAML":               {computed(`yamldecode(file("vms.yaml")).a`), "a data file"},
		"a data source's":    {computed(`data.nodes.all.names[0]`), "only Terraform can tell"},
		"the environment":    {move{files: folder{"main.tf": fromVariable}, options: Options{Vars: map[string]string{"node": "pve1"}}}, "the environment"},
		"a module elsewhere": {move{files: folder{"main.tf": `module "x" { source = "../vm" }`, "../vm/main.tf": vm("a", `node_name = "pve1"`)}, address: "module.x.vm.a"}, "outside this root"},
		"a module's default": {
			move{files: folder{
				"main.tf":    "module \"x\" { source = \"./vm\" }\nmodule \"y\" { source = \"./vm\" }",
				"vm/main.tf": strings.Replace(fromVariable, "{}", `{ default = "pve1" }`, 1),
			}, address: "module.y.vm.a"},
			`At main.tf:2, add node = "pve4"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			edited, refused := c.to(t, "pve4")
			if !strings.Contains(refused, c.says) || !maps.Equal(edited, c.files) {
				t.Errorf("it refused with %q, and left %v", refused, edited)
			}
		})
	}
}

func TestAPersonsEditIsAccepted(t *testing.T) {
	for _, expr := range []string{`count.index == 1 ? "pve4" : "pve1"`, `"pve${count.index + 3}"`, `yamldecode(file("${path.module}/vms.yaml"))[count.index]`} {
		m := move{files: folder{"main.tf": vm("a", "count = 2", "node_name = "+expr), "vms.yaml": "[pve1, pve4]"}, address: "vm.a[1]"}
		if edited, refused := m.to(t, "pve4"); refused != "" || !maps.Equal(edited, m.files) {
			t.Errorf("%s: %s", expr, refused)
		}
	}
}

func TestADiffShowsNoSecretBesideTheNode(t *testing.T) {
	config, err := Load(folder{"main.tf": fromMap, "terraform.tfvars": `vms = { w = { node = "pve1", password = "hunter2" } }`}, Options{Dir: "/infra"})
	if err != nil {
		t.Fatal(err)
	}
	splices, _ := config.Rewrite(`vm.a["w"]`, []Want{{"node_name", "pve4"}}, nil)
	if len(splices) != 1 || strings.Contains(splices[0].Diff, "hunter2") || !strings.Contains(splices[0].Diff, `+… "pve4" …`) {
		t.Errorf("%+v", splices)
	}
}

// TestRandomConfigurations routes the nodes of some guests from strings, which some of them share,
// through random layers. An edit must be made exactly when the string is the guest's own.
func TestRandomConfigurations(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		slots := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 5).Draw(t, "the string of each guest")
		moved := rapid.IntRange(0, len(slots)-1).Draw(t, "moved")
		gap := rapid.SampledFrom([]string{"", " ", "\t", ` /* "pve1" é */ `})
		files, main := folder{"vm/main.tf": fromVariable}, ""
		for slot := range 5 {
			text := map[bool]string{true: `"§"`, false: `"pve1"`}[slot == slots[moved]]
			value := fmt.Sprintf(`{%s"k" =%s[%s%s] }`, gap.Draw(t, "gap"), gap.Draw(t, "gap"), text, gap.Draw(t, "gap"))
			switch home := rapid.SampledFrom([]string{"default", "terraform.tfvars", "x.auto.tfvars"}).Draw(t, "home"); home {
			case "default":
				main += fmt.Sprintf("variable \"s%d\" { default = %s }\n", slot, value)
			default:
				main += fmt.Sprintf("variable \"s%d\" { default = { k = [\"pve1\"] } }\n", slot)
				files[home] += fmt.Sprintf("s%d = %s\n", slot, value)
			}
		}
		addresses, sharers := make([]string, len(slots)), 0
		for i, slot := range slots {
			expr, name := fmt.Sprintf("var.s%d.k[0]", slot), fmt.Sprint("g", i)
			for layer := range rapid.IntRange(0, 2).Draw(t, "locals") {
				main += fmt.Sprintf("locals { %s_%d = merge({ n = %s }, { m = \"pve1\" }) }\n", name, layer, expr)
				expr = fmt.Sprintf("local.%s_%d.n", name, layer)
			}
			switch rapid.IntRange(0, 2).Draw(t, "form") {
			case 0:
				main, addresses[i] = main+vm(name, "node_name = "+expr), "vm."+name
			case 1:
				main, addresses[i] = main+vm(name, "for_each = { x = "+expr+`, y = "pve1" }`, "node_name = each.value"), "vm."+name+`["x"]`
			default:
				main, addresses[i] = main+fmt.Sprintf("module %q {\nsource = \"./vm\"\nnode = %s\n}\n", name, expr), "module."+name+".vm.a"
			}
			if slot == slots[moved] {
				sharers++
			}
		}
		files["main.tf"] = strings.ReplaceAll(main, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line ending"))

		edited, refused := move{files: files, address: addresses[moved]}.to(t, "pve10")
		want := files.with(map[bool]string{true: "pve10", false: "pve1"}[sharers == 1])
		if diff := cmp.Diff(want, edited); diff != "" || (refused == "") != (sharers == 1) {
			t.Fatalf("%s\n%s", refused, diff)
		}
	})
}
