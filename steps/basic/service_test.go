package basic_test

import "fmt"

// unit is a script that installs demo.service, whose [Service] section has the given lines.
func unit(lines string) string {
	return fmt.Sprintf(`mkdir -p /usr/lib/systemd/system
printf '[Service]\n%s\n[Install]\nWantedBy=multi-user.target\nAlias=nickname.service\n' >/usr/lib/systemd/system/demo.service
systemctl daemon-reload
`, lines)
}

const (
	removeUnit = `systemctl unmask demo; systemctl unmask --runtime demo; systemctl stop demo; systemctl disable demo
systemctl reset-failed demo; rm -f /usr/lib/systemd/system/demo.service; systemctl daemon-reload`

	sleeper    = `ExecStart=/bin/sleep infinity`
	invocation = "systemctl show -p InvocationID demo"
)

func serviceStep(args string) string {
	return block("step", "service", `name = "demo"; settle = "0s"; `+args)
}

// unitIs is a script that requires the states that systemctl is-active and is-enabled print.
func unitIs(active, enabled string) string {
	return fmt.Sprintf(`[ "$(systemctl is-active demo)" = %s ]; [ "$(systemctl is-enabled demo)" = %s ]`, active, enabled)
}

var (
	idleUnit = unit(sleeper)
	liveUnit = idleUnit + "systemctl enable demo; systemctl start demo; " + invocation + " >invocation\n"
)

var serviceCases = []scenario{
	{
		name: "start and enable", given: idleUnit, runbook: serviceStep(`state = "running"; enabled = true`),
		want: changed, then: unitIs("active", "enabled"), undone: unitIs("inactive", "disabled"),
	},
	{
		name: "stop, disable and mask", given: liveUnit, runbook: serviceStep(`state = "stopped"; enabled = false; masked = true`),
		want: changed, asks: true, then: unitIs("inactive", "masked"), undone: unitIs("active", "enabled"),
	},
	{
		name: "unmask and start", given: idleUnit + "systemctl mask demo", runbook: serviceStep(`state = "running"; masked = false`),
		want: changed, then: unitIs("active", "disabled"), undone: unitIs("inactive", "masked"),
	},
	{
		name: "a mask that lasts one boot", given: idleUnit + "systemctl mask --runtime demo", runbook: serviceStep(`masked = false`),
		want: changed, then: unitIs("inactive", "disabled"), undone: unitIs("inactive", "masked-runtime"),
	},
	{
		name: "enabling starts nothing", given: idleUnit, runbook: serviceStep(`enabled = true`),
		want: changed, then: unitIs("inactive", "enabled"), undone: unitIs("inactive", "disabled"),
	},
	{name: "a name alone means running", given: liveUnit, runbook: serviceStep(""), want: ok},
	{
		name: "restart", given: liveUnit, runbook: serviceStep(`state = "restarted"`),
		want: changed, oneOff: true, asks: true, then: `[ "$(` + invocation + `)" != "$(cat invocation)" ]`,
	},
	{
		name: "a restart reads a changed unit", real: true, runbook: serviceStep(`state = "restarted"`),
		given: liveUnit + `printf '[Service]\nExecStartPre=/bin/touch /srv/t/new\n' >>/usr/lib/systemd/system/demo.service`,
		want:  changed, oneOff: true, asks: true, then: "[ -e new ]",
	},
	{
		name: "reload", given: unit(sleeper+`\nExecReload=/bin/touch /srv/t/reloaded`) + "systemctl start demo",
		runbook: serviceStep(`state = "reloaded"`), want: changed, oneOff: true, then: "[ -e reloaded ]",
	},
	{
		name: "a restarted oneshot may end", given: unit(`Type=oneshot\nExecStart=/bin/touch /srv/t/ran`),
		runbook: serviceStep(`state = "restarted"`), want: changed, oneOff: true, asks: true, then: "[ -e ran ]",
	},

	{name: "a missing unit", runbook: serviceStep(`state = "stopped"`), want: failed, says: []string{"there is no unit demo.service"}},
	{
		name: "a masked unit", given: idleUnit + "systemctl mask demo", runbook: serviceStep(`state = "running"`),
		want: failed, says: []string{"masked = false"}, then: unitIs("inactive", "masked"),
	},
	{name: "no way to reload", given: liveUnit, runbook: serviceStep(`state = "reloaded"`), want: failed, says: []string{"no way to reload"}},
	{name: "nothing to reload", given: idleUnit, runbook: serviceStep(`state = "reloaded"`), want: failed, says: []string{"is not running"}},
	{
		name: "a static unit", real: true, runbook: block("step", "service", `name = "systemd-journald"; enabled = true`),
		want: failed, says: []string{"it is static"},
	},
	{
		name: "disabling by an alias", real: true, given: liveUnit, runbook: block("step", "service", `name = "nickname"; enabled = false`),
		want: failed, says: []string{"only another name for demo.service"},
	},
	{
		name: "a failure shows the journal", given: unit(`Type=oneshot\nExecStart=/bin/false`), runbook: serviceStep(`state = "running"`),
		want: failed, says: []string{"could not start demo.service", "Failed with result"},
	},
	{
		name: "a service that dies at once", given: unit(`ExecStart=/bin/sh -c "sleep 0.2; exit 1"`),
		runbook: block("step", "service", `name = "demo"; settle = "1m"`), want: failed, says: []string{"did not stay up"},
	},
	{
		name: "a service that is restarted as fast as it dies", real: true,
		given:   unit(`ExecStart=/bin/sh -c "sleep 0.4; exit 1"\nRestart=always\nRestartSec=0\nStartLimitInterval=0`),
		runbook: block("step", "service", `name = "demo"; settle = "1m"`), want: failed, says: []string{"did not stay up"},
	},

	{
		name: "rollback spares a unit that was enabled since", given: idleUnit, runbook: serviceStep(`state = "running"`),
		want: changed, then: "systemctl enable demo", undoRefused: "somebody has enabled it", undone: unitIs("active", "enabled"),
	},
	{
		name: "rollback spares a unit that was disabled since", given: liveUnit, runbook: serviceStep(`state = "stopped"`),
		want: changed, asks: true, then: "systemctl disable demo", undoRefused: "somebody has disabled it", undone: unitIs("inactive", "disabled"),
	},
	{
		name: "rollback does not take a masked unit for disabled", given: idleUnit, runbook: serviceStep(`enabled = true`),
		want: changed, then: "systemctl mask demo", undoRefused: "somebody has masked it", undone: unitIs("inactive", "masked"),
	},
	{
		name: "rollback is content with a unit that was put back", given: idleUnit, runbook: serviceStep(`state = "running"`),
		want: changed, then: "systemctl mask --now demo", undone: unitIs("inactive", "masked"),
	},

	{
		name: "a check sees the outputs", given: liveUnit, want: ok,
		runbook: block("check", "service", `name = "demo"; condition = self.enabled && self.sub_state == "running"`),
	},
	{
		name: "a check starts nothing", given: idleUnit, runbook: block("check", "service", `name = "demo"`),
		want: failed, then: unitIs("inactive", "disabled"),
	},
}
