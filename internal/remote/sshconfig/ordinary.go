package sshconfig

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// nobody is a name that no block is for.
const nobody = "belay.invalid"

// ordinary is the settings of every name that the configuration does not single out. Asking ssh
// about a host takes as long as three commands on it, and most hosts need not be asked about.
//
// The files are read only to rule out that a name is special. Any doubt leaves it to ssh.
type ordinary struct {
	settings settings // nil if no name is known to be ordinary
	patterns []string // of all Host lines, but for "*"
}

var (
	fileRead = regexp.MustCompile(`(?m)^debug1: Reading configuration data (.+?)\r?$`)
	// unaltered matches names that ssh takes as they are. It lowers capitals and rewrites numbers.
	unaltered = regexp.MustCompile(`^[a-z][a-z0-9._-]*$`)
)

func (src *Source) findOrdinary(ctx context.Context) (o ordinary) {
	general, log, err := src.ask(ctx, nobody, "-v")
	files := fileRead.FindAllStringSubmatch(log, -1)
	if err != nil || len(files) == 0 || general.get("hostname") != nobody {
		return ordinary{}
	}
	for _, file := range files {
		text, err := os.ReadFile(file[1])
		if err != nil || !o.scan(string(text)) {
			return ordinary{}
		}
	}
	if !o.singlesOut(nobody) {
		o.settings = general
	}
	return o
}

// scan collects a file's patterns, and reports whether they are its only way to tell hosts apart.
func (o *ordinary) scan(text string) bool {
	unquote := strings.NewReplacer(`"`, "", `'`, "", "=", " ", ",", " ", "!", "")
	for line := range strings.Lines(strings.ToLower(text)) {
		words := strings.Fields(unquote.Replace(line))
		switch {
		case len(words) == 0, strings.HasPrefix(words[0], "#"):
		case words[0] == "controlpath", words[0] == "proxycommand": // not used, and not expanded by ssh -G
		case words[0] == "match", strings.HasPrefix(words[0], "canonical"), strings.Contains(line, "%"):
			return false
		case words[0] == "host" && strings.ContainsAny(line, `[\`):
			return false
		case words[0] == "host":
			o.patterns = append(o.patterns, slices.DeleteFunc(words[1:], func(pattern string) bool { return pattern == "*" })...)
		}
	}
	return true
}

func (o *ordinary) singlesOut(name string) bool {
	return slices.ContainsFunc(o.patterns, func(pattern string) bool {
		matches, err := path.Match(pattern, name)
		return matches || err != nil
	})
}

// settingsOf returns nil unless name is ordinary.
func (o *ordinary) settingsOf(name string) settings {
	address, err := netip.ParseAddr(name)
	plain := unaltered.MatchString(name) || err == nil && address.Is4()
	if o.settings == nil || !plain || o.singlesOut(name) {
		return nil
	}
	s := maps.Clone(o.settings)
	s["hostname"] = []string{name}
	return s
}
