package swap

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/survey"
)

var (
	bootScripts    = []string{"/etc/rc.local", "/etc/rc.d/rc.local", "/etc/init.d/boot.local", "/etc/local.d/*.start"}
	systemCrontabs = []string{"/etc/crontab", "/etc/cron.d/*"}
	userCrontabs   = []string{"/var/spool/cron/*", "/var/spool/cron/*/*", "/var/spool/cron/crontabs/*"}

	// These match what comes before a job's command. A system crontab also names a user.
	userSchedule   = regexp.MustCompile(`^` + schedule)
	systemSchedule = regexp.MustCompile(`^` + schedule + `\S+[ \t]+`)

	packaged = regexp.MustCompile(`^(/usr)?/(s?bin|lib|libexec)/`)
)

const schedule = `[ \t]*(@\w+[ \t]+|[0-9*]\S*[ \t]+(\S+[ \t]+){4})`

// scan parses a script that runs by itself, and remembers the programs that it starts.
func (h *host) scan(text string) script {
	s := parseScript(text)
	for _, program := range s.programs {
		if !packaged.MatchString(program) && !slices.Contains(h.programs, program) {
			h.programs = append(h.programs, program)
		}
	}
	return s
}

func (h *host) disarm(f survey.File, content string, hidden bool) {
	if h.Rewrite("take swapon out of "+f.Path, f, []byte(content)) || hidden {
		h.source(f.Path)
	}
	if hidden {
		h.Refuse(f.Path+" names swapon in a way that belay cannot safely edit", "Take it out of "+f.Path+" by hand.")
	}
}

func (h *host) planBootScripts() {
	for _, f := range h.Files.Match(bootScripts...) {
		s := h.scan(string(f.Content))
		h.disarm(f, s.disarmed(), s.hidden)
	}
}

func (h *host) planCrontabs() {
	for _, f := range h.Files.Match(systemCrontabs...) {
		h.planCrontab(f, systemSchedule)
	}
	for _, f := range h.Files.Match(userCrontabs...) {
		h.planCrontab(f, userSchedule)
	}
}

// planCrontab looks at every job, not only those @reboot: any of them would bring swap back.
func (h *host) planCrontab(f survey.File, schedule *regexp.Regexp) {
	var out strings.Builder
	hidden := false
	for line := range strings.Lines(string(f.Content)) {
		if when := schedule.FindString(line); when != "" {
			s := h.scan(line[len(when):])
			hidden = hidden || s.hidden
			if len(s.calls) == 1 && s.calls[0].alone {
				line = "#" + line
			} else {
				line = when + s.disarmed()
			}
		}
		out.WriteString(line)
	}
	h.disarm(f, out.String(), hidden)
}

// checkPrograms looks one level further, into the scripts that boot scripts, jobs and services
// start. Whether such a script reaches its swapon cannot be told, so this only warns.
func (h *host) checkPrograms(ctx context.Context, r step.Reader) error {
	if len(h.programs) == 0 {
		return nil
	}
	result, err := r.Query(ctx, step.Exec(append([]string{"grep", "-Ilsw", "swapon", "--"}, h.programs...)...))
	for program := range strings.Lines(result.Text()) {
		h.Warn("%s runs by itself and names swapon; make sure that it does not turn swap on", strings.TrimSpace(program))
	}
	return err
}
