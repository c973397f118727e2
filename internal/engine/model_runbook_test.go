package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// sketch is a generated block. It can write itself as HCL, and say what it should do to a host.
type sketch struct {
	name   string
	blocks []*sketch // of a group or an included runbook; nil for a step

	included bool
	batch    int
	// stops is "" or how the block stops its service, which an always step starts: "once", or "unless" stopped.
	stops string

	repeats, idempotent, secret, flaky, broken, continues bool
}

func drawSketch(random *rand.Rand, name string, depth int) *sketch {
	chance := func(n int) bool { return random.IntN(n) == 0 }
	s := &sketch{name: name}
	if depth > 0 && (depth > 2 || !chance(3)) {
		s.repeats, s.idempotent, s.secret = chance(4), chance(3), chance(4)
		s.flaky, s.broken, s.continues = chance(5), chance(3), chance(4)
		return s
	}
	s.included, s.batch, s.stops = depth > 0 && chance(2), 1+random.IntN(2), []string{"", "once", "unless"}[random.IntN(3)]
	for i := range 1 + random.IntN(3) {
		s.blocks = append(s.blocks, drawSketch(random, fmt.Sprint(name, i), depth+1))
	}
	return s
}

// steps returns the steps that do the work, in order.
func (s *sketch) steps() (all []*sketch) {
	if s.blocks == nil {
		return []*sketch{s}
	}
	for _, block := range s.blocks {
		all = append(all, block.steps()...)
	}
	return all
}

// work is the reference model: the entries that a finished run leaves in each host's log.
func (s *sketch) work() (entries []string) {
	for _, step := range s.steps() {
		if step.repeats {
			entries = append(entries, step.name+"x", step.name+"y")
		} else {
			entries = append(entries, step.name)
		}
	}
	return entries
}

const tokenVariable = "variable \"token\" { sensitive = true }\n"

// hcl returns one edition of the block, and puts its included runbooks in files. Each step logs
// "NAME.EDITION", and also a complaint if a service that should be stopped is not, or a secret is wrong.
// It leaves those services stopped, so that each needs an always step after it.
func (s *sketch) hcl(edition int, stopped []string, files map[string]string) string {
	if s.blocks == nil {
		return s.stepHCL(edition, stopped)
	}
	var body, last string
	if down := "/down-" + s.name; s.stops != "" {
		stopped = append(stopped[:len(stopped):len(stopped)], down)
		unless := map[string]string{"unless": fmt.Sprintf("unless = %q", "test -e "+down)}[s.stops]
		body = fmt.Sprintf("step \"command\" \"stop-%s\" {\nrun = %q\nundo = %q\n%s\n}\n", s.name, "touch "+down, "rm -f "+down, unless)
		last = fmt.Sprintf("step \"command\" \"start-%s\" {\nalways = true\nrun = %q\nundo = %q\n}\n", s.name, "rm -f "+down, "touch "+down)
	}
	for _, block := range s.blocks {
		body += block.hcl(edition, stopped, files)
	}
	if s.included {
		files[s.name+".hcl"] = tokenVariable + body + last
		return fmt.Sprintf("step \"runbook\" %q {\nsource = \"%[1]s.hcl\"\nvars = { token = var.token }\n}\n", s.name)
	}
	on := map[bool]string{true: `on = "web"`}[len(s.name) == 1]
	return fmt.Sprintf("group %q {\n%s\nbatch = %d\n%s%s}\n", s.name, on, s.batch, body, last)
}

func (s *sketch) stepHCL(edition int, stopped []string) string {
	var more []string
	entry, run := s.name, "test ! -e /broken-"+s.name+" || exit 1; "
	if s.repeats {
		entry, more = entry+"${each.key}", append(more, `for_each = ["x", "y"]`)
	}
	for _, down := range stopped {
		run += fmt.Sprintf("test -e %s || echo %s-ran-beside-its-service >>/complaints; touch %[1]s; ", down, entry)
	}
	if s.secret {
		run += "echo ${var.token} | grep -xF $(cat /token) || echo wrong-secret >>/complaints; "
	}
	if s.idempotent {
		more = append(more, fmt.Sprintf(`unless = "test -e /made-%s"`, entry))
	}
	if s.flaky {
		more = append(more, "retries = 1", fmt.Sprintf(`after "command" { run = "test -e /seen-%s || { touch /seen-%[1]s; false; }" }`, entry))
	}
	if s.continues {
		more = append(more, `on_failure = "continue"`)
	}
	return fmt.Sprintf("step \"command\" %q {\nrun = \"%stouch /made-%s; echo %[3]s.%d >>/log\"\nundo = \"rm /made-%[3]s; echo %[3]s.%[4]d >>/undone\"\n%s\n}\n",
		s.name, run, entry, edition, strings.Join(more, "\n"))
}
