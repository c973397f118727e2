package basic_test

import "fmt"

// packageTools are a manager's commands.
type packageTools struct {
	name string
	run  string // takes install or remove, and asks nothing
	list string // prints "NAME VERSION" for each installed package
}

const listRPMs = `rpm -qa --qf '%{NAME} %{VERSION}\n'`

var (
	apt    = packageTools{"apt", "apt-get -qy", `dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n' | sed -n 's/ installed$//p'`}
	dnf    = packageTools{"dnf", "dnf -qy", listRPMs}
	zypper = packageTools{"zypper", "zypper -qn", listRPMs}
)

func (p packageTools) cases() []scenario {
	install := p.run + " install"
	has := func(want string) string {
		return fmt.Sprintf(`[ "$(echo $(%s | grep ^demo- | sort))" = '%s' ]`, p.list, want)
	}
	step := func(args string) string { return block("step", "package", args) }
	return []scenario{
		{
			name: "install", runbook: step(`names = ["demo-tool", "demo-app"]`),
			want: changed, then: has("demo-app 1.0 demo-lib 1.0 demo-tool 2.0"),
		},
		{name: "install a version", runbook: step(`name = "demo-tool"; version = "1.0"`), want: changed, then: has("demo-tool 1.0")},
		{
			name: "go back to a version", given: install + " demo-tool", runbook: step(`name = "demo-tool"; version = "1.0"`),
			want: changed, asks: true, says: []string{"take demo-tool from 2.0"}, then: has("demo-tool 1.0"),
		},
		{
			name: "a removal leaves dependencies", given: install + " demo-app", runbook: step(`names = ["demo-app", "demo-tool"]; state = "absent"`),
			want: changed, asks: true, then: has("demo-lib 1.0"),
		},
		{
			name: "a removal names what it takes along", given: install + " demo-app", runbook: step(`name = "demo-lib"; state = "absent"`),
			want: changed, asks: true, says: []string{"also remove demo-app"}, then: has(""),
		},
		{
			name: "a removal takes nothing that it did not name", given: install + " demo-lib",
			runbook: step(`name = "demo-lib"; state = "absent"`), meddle: install + " demo-app",
			want: failed, asks: true, says: []string{"would now also remove demo-app"}, then: has("demo-app 1.0 demo-lib 1.0"),
		},
		{name: "an unknown name is no pattern", runbook: step(`name = "demo.tool"`), want: failed, then: has("")},
		{name: "an empty list", runbook: step(`names = []`), want: ok},
		{name: "no root", runbook: step(`name = "demo-tool"; sudo = false`), want: failed, says: []string{"needs root"}},
		{
			name: "a check needs no root", given: install + " demo-tool", want: ok,
			runbook: block("check", "package", `name = "demo-tool"; condition = startswith(self.versions["demo-tool"], "2.0")`),
		},
	}
}
