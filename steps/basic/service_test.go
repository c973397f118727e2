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
systemctl reset-failed demo; systemctl disable --now demo.socket
[ ! -e /etc/init.d/demo ] || { /etc/init.d/demo stop; rm /etc/init.d/demo; update-rc.d demo remove; }
rm -rf /usr/lib/systemd/system/demo.service /etc/systemd/system/demo.*; systemctl daemon-reload`

	// initScript is one whose status is true, and which systemd has not read.
	initScript = `cat >/etc/init.d/demo <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides: demo
# Required-Start:
# Required-Stop:
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
. /lib/lsb/init-functions
case $1 in
start) start-stop-daemon --start --oknodo --background --make-pidfile --pidfile /run/demo.pid --exec /bin/sleep -- infinity ;;
stop) start-stop-daemon --stop --oknodo --retry 5 --remove-pidfile --pidfile /run/demo.pid ;;
status) start-stop-daemon --status --pidfile /run/demo.pid ;;
*) exit 3 ;;
esac
END
chmod +x /etc/init.d/demo; export SYSTEMCTL_SKIP_REDIRECT=1
`
	daemonLives = "start-stop-daemon --status --pidfile /run/demo.pid"
	daemonGone  = "if " + daemonLives + "; then false; fi"

	socket = `printf '[Socket]\nListenStream=/run/demo.sock\n[Install]\nWantedBy=sockets.target\n' >/etc/systemd/system/demo.socket
`
	// indirectUnit can only be enabled through its socket.
	indirectUnit = socket + `printf '[Service]\n` + sleeper + `\n[Install]\nAlso=demo.socket\n' >/usr/lib/systemd/system/demo.service
`
	socketEnabled  = `[ "$(systemctl is-enabled demo.socket)" = enabled ]`
	socketDisabled = `[ "$(systemctl is-enabled demo.socket)" = disabled ]`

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
	// withSocket enables and disables its socket with itself.
	withSocket = socket + idleUnit + "echo Also=demo.socket >>/usr/lib/systemd/system/demo.service\n"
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
		name: "a restart reads a first drop-in", runbook: serviceStep(`state = "restarted"`),
		given: liveUnit + `cd /etc/systemd/system; mkdir demo.service.d; printf '[Service]\nExecStartPre=/bin/touch /srv/t/new\n' >demo.service.d/new.conf`,
		want:  changed, oneOff: true, asks: true, then: "[ -e new ]",
	},
	{
		name: "a unit past its start limit starts", real: true, runbook: serviceStep(`state = "running"`),
		given: unit(sleeper+`\nStartLimitInterval=1h\nStartLimitBurst=1`) + "systemctl enable --now demo; systemctl restart demo || systemctl is-failed demo",
		want:  changed, then: unitIs("active", "enabled"),
	},
	{
		name: "a restart at the start limit leaves it running", real: true, runbook: serviceStep(`state = "restarted"`),
		given: unit(sleeper+`\nStartLimitInterval=1h\nStartLimitBurst=1`) + "systemctl start demo",
		want:  changed, oneOff: true, asks: true, then: unitIs("active", "disabled"),
	},
	{
		name: "a new init script", real: true, given: initScript, runbook: serviceStep(`state = "running"; enabled = true`),
		want: changed, then: daemonLives + "; ls /etc/rc2.d/S*demo", undone: daemonGone + "; ls /etc/rc2.d/K*demo",
	},
	{
		name: "an init script is disabled", real: true, given: initScript + "systemctl enable demo", runbook: serviceStep(`enabled = false`),
		want: changed, then: "ls /etc/rc2.d/K*demo", undone: "ls /etc/rc2.d/S*demo",
	},
	{
		name: "an init script whose daemon died", real: true, runbook: serviceStep(`state = "running"`), want: changed, then: daemonLives,
		given: initScript + "systemctl daemon-reload; systemctl start demo; /etc/init.d/demo stop; until systemctl show demo | grep -x SubState=exited; do sleep 0.1; done",
	},
	{
		name: "a daemon that systemd did not start is stopped", real: true, given: initScript + "systemctl daemon-reload; /etc/init.d/demo start",
		runbook: serviceStep(`state = "stopped"`), want: changed, asks: true, then: daemonGone, undone: daemonLives,
	},
	{
		name: "and restarted", real: true, given: initScript + "/etc/init.d/demo start; cp /run/demo.pid pid",
		runbook: serviceStep(`state = "restarted"`), want: changed, asks: true, oneOff: true, then: daemonLives + `; [ "$(cat pid)" != "$(cat /run/demo.pid)" ]`,
	},
	{
		name: "an init script with no status", real: true, runbook: serviceStep(`state = "running"`), want: ok,
		given: initScript + "sed -i '/^st[a-z]*) /d; s/^[*]) /start | stop) ;; &/' /etc/init.d/demo; systemctl daemon-reload; systemctl start demo",
	},
	{
		name: "enabled through its socket", real: true, given: indirectUnit, runbook: serviceStep(`enabled = true`),
		want: changed, says: []string{"and with it demo.socket"}, then: socketEnabled, undone: socketDisabled,
	},
	{
		name: "disabled through its socket", real: true, given: indirectUnit + "systemctl enable demo", runbook: serviceStep(`enabled = false`),
		want: changed, then: socketDisabled, undone: socketEnabled,
	},
	{
		name: "a socket would start it again", real: true, given: socket + liveUnit + "systemctl stop demo; systemctl start demo.socket demo",
		runbook: serviceStep(`state = "stopped"`), want: failed, says: []string{"demo.socket listens"}, then: unitIs("active", "enabled"),
	},
	{
		name: "a socket would start it after a boot", real: true, given: socket + idleUnit + "systemctl enable demo.socket",
		runbook: serviceStep(`enabled = false`), want: failed, says: []string{"demo.socket is enabled"},
	},
	{
		name: "rollback leaves a socket that was enabled", real: true, given: withSocket + "systemctl enable demo.socket",
		runbook: serviceStep(`enabled = true`), want: changed, undone: unitIs("inactive", "disabled") + "; " + socketEnabled,
	},
	{
		name: "and one that was not", real: true, given: withSocket + "systemctl enable demo; systemctl disable demo.socket",
		runbook: serviceStep(`enabled = false`), want: changed, undone: unitIs("inactive", "enabled") + "; " + socketDisabled,
	},
	{
		name: "starting on demand", real: true, given: withSocket + "systemctl enable --now demo.socket demo",
		runbook: serviceStep(`state = "stopped"; enabled = false; keep_sockets = true`),
		want:    changed, asks: true, then: unitIs("inactive", "disabled") + "; " + socketEnabled, undone: unitIs("active", "enabled"),
	},
	{
		name: "reload", given: unit(sleeper+`\nExecReload=/bin/touch /srv/t/reloaded`) + "systemctl start demo",
		runbook: serviceStep(`state = "reloaded"`), want: changed, oneOff: true, then: "[ -e reloaded ]",
	},
	{
		name: "a restarted oneshot may end", given: unit(`Type=oneshot\nExecStart=/bin/touch /srv/t/ran`),
		runbook: serviceStep(`state = "restarted"`), want: changed, oneOff: true, asks: true, then: "[ -e ran ]",
	},

	{name: "a missing unit", runbook: serviceStep(`state = "running"`), want: failed, says: []string{"there is no unit demo.service"}},
	{name: "a missing unit is stopped", runbook: serviceStep(`state = "stopped"; enabled = false`), want: ok, says: []string{"there is no unit demo.service"}},
	{
		name: "a missing unit can be masked", runbook: serviceStep(`masked = true`),
		want: changed, then: unitIs("inactive", "masked"), undone: "[ ! -L /etc/systemd/system/demo.service ]",
	},
	{
		name: "a static unit is not called disabled", real: true, runbook: block("step", "service", `name = "systemd-journald"; enabled = false`),
		want: failed, says: []string{"cannot be disabled: it is static"},
	},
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
