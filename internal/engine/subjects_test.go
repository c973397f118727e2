package engine_test

import (
	"testing"

	"github.com/belay-run/belay/internal/lab"
)

func TestAListKeepsItsOrder(t *testing.T) {
	t.Parallel()
	w := worldOf(t,
		lab.HostSpec{Name: "n2", Groups: []string{"web"}, NoSystemd: true},
		lab.HostSpec{Name: "n1", Groups: []string{"web"}, NoSystemd: true},
		lab.HostSpec{Name: "n3", NoSystemd: true},
	)
	for on, want := range map[string][]string{
		`["n3", "n1", "n2"]`:        {"n3", "n1", "n2"},
		`["n3", "web", "n2"]`:       {"n3", "n2", "n1"},
		`"all"`:                     {"n2", "n1", "n3"},
		`toset(["n3", "n1", "n2"])`: {"n2", "n1", "n3"},
	} {
		var ends []string
		for _, name := range []string{"plain", "g/inner"} {
			for _, host := range want {
				ends = append(ends, name+" "+host+" ok")
			}
		}
		w.inOrder(w.Run(`
step "assert" "plain" {
  on        = `+on+`
  batch     = 1
  condition = true
}
group "g" {
  on    = `+on+`
  batch = 1
  step "assert" "inner" { condition = true }
}`).Done(), ends...)
	}
	w.inOrder(w.Run(`
group "g" {
  on = ["n3", "n1"]
  step "assert" "own" {
    on        = host.name
    batch     = 1
    condition = true
  }
}`).Done(), "g[n3]/own n3 ok", "g[n3]/own n1 ok")
}

func TestNoClusterIsGuessed(t *testing.T) {
	t.Parallel()
	w := worldOf(t,
		lab.HostSpec{Name: "stray", Groups: []string{"agents"}, NoSystemd: true},
		lab.HostSpec{Name: "staging", Groups: []string{"servers"}, Cluster: "staging", NoSystemd: true},
		lab.HostSpec{Name: "prod", Groups: []string{"servers"}, Cluster: "prod", NoSystemd: true},
		lab.HostSpec{Name: "worker", Groups: []string{"agents"}, Cluster: "prod", NoSystemd: true},
	)
	anyOf := func(hosts string) string {
		return "step \"command\" \"change\" {\n on_any = " + hosts + "\n run = \"echo change >>/log\"\n}\n"
	}
	const which = "step \"command\" \"which\" {\n run = \"echo servers\"\n read_only = true\n}\n"
	w.Run(anyOf(`"servers"`)).Rejected("Which cluster?", "prod and staging")
	w.Run(anyOf(`"agents"`)).Rejected("Which cluster?", "stray")
	w.Run(which + anyOf("step.which.stdout")).Failed("Which cluster?").Untouched()
	w.Run("group \"g\" {\n on = \"servers\"\n" + anyOf(`"servers"`) + "}").Failed("Which cluster?").Untouched()
	w.Run(which + "check \"command\" \"c\" {\n on_any = step.which.stdout\n run = \"true\"\n}").Failed("Which cluster?")

	const guard = "guard \"command\" {\n on_any = \"servers\"\n run = \"echo guard >>/log\"\n}\n"
	const here = `step "command" "here" { run = "true" }`
	w.Run(guard + here).Failed("Which cluster?").Untouched()
	w.Run(guard + "group \"g\" {\n on = \"worker\"\n" + anyOf(`"servers"`) + `
  step "assert" "own" {
    condition = true
    after "command" {
      on_any = "servers"
      run    = "echo after >>/log"
    }
  }
}`).Done()
	w.logs("prod", "guard change guard after")

	w.Cluster = "prod"
	w.Run(anyOf(`"agents"`)).Done().Steps("change worker changed")
	w.cluster.Host("prod").PowerOff()
	w.Run(anyOf(`"servers"`)).Failed("no host that answers")
	w.Run(guard + here).Failed("no host that answers").Untouched()
	w.logs("staging", "")
	w.logs("stray", "")
}

func TestARunWithNothingToWorkOnIsRefused(t *testing.T) {
	w := parallelWorld(t)
	w.Run("disable-swap", "hosts=").Rejected("Nothing to work on")
	w.Plan("fix-dns", "hosts=", "nameservers=192.0.2.53").Rejected("Nothing to work on")
	w.Run("rolling-reboot", "hosts=").Rejected("at least one host")
	w.Run("step \"command\" \"a\" {\n for_each = []\n run = \"true\"\n}").Rejected("Nothing to work on")
	w.Run(`step "runbook" "a" {
  source = "disable-swap"
  vars   = { hosts = [] }
}`).Rejected("Nothing to work on")
	for _, empty := range []string{
		w.Write("empty.hcl", ""), `variable "v" { default = 1 }`, `guard "command" { run = "false" }`, `step "runbook" "a" { source = "empty.hcl" }`,
	} {
		w.Run(empty).Rejected("Empty runbook")
	}
	w.Run("step \"command\" \"a\" {\n on = []\n when = false\n run = \"true\"\n}").Done()
}

func TestACheckWithNoHostDoesNotHold(t *testing.T) {
	w := parallelWorld(t)
	const check = " \"command\" {\n on = []\n run = \"true\"\n}\n"
	change := func(inner string) string { return "step \"command\" \"change\" {\n run = \"true\"\n" + inner + "}" }
	w.Run("guard"+check+change("")).Failed("guard.command", "no host to look at").Untouched()
	w.Run(change("before" + check)).Failed("no host to look at").Untouched()
	w.Run(change("after" + check)).Failed("no host to look at")
}
