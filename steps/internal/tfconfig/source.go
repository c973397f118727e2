package tfconfig

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// source is a string in a file, from which an argument has its value.
type source struct {
	name       string // the path by which the file is reached
	file       File
	start, end int
	quote      string // that stands within start and end
	// plain says that it is data, and no part of a computation.
	plain bool
}

// probe is a value that no configuration holds, that needs no quotes, and that functions of text do not leave alone.
const probe = "belay-Probe_1.x"

// sourceOf finds by experiment the string that an argument comes from: another in its place arrives there untouched.
func (c *Config) sourceOf(address, where string) (source, bool) {
	now, known := Text(c.argument(address, where))
	if !known || now == "" {
		return source{}, false
	}
	arrives := func() bool {
		arrived, _ := Text(c.argument(address, where))
		return arrived == probe
	}
	for _, l := range c.literals() {
		if !l.Whole || l.Text != now {
			continue
		}
		restore := l.set(probe)
		found := arrives()
		restore()
		if at := l.expr.SrcRange; found {
			return source{l.Path, l.file.File, at.Start.Byte, at.End.Byte, `"`, l.plain && l.file.Text[at.Start.Byte] == '"'}, true
		}
	}
	// In a data file of any format, each whole word is tried that is not a key.
	word, files := regexp.MustCompile(`[\w.-]+(["']?:)?`), c.source
	defer func() { c.source = files }()
	for _, name := range sortedKeys(c.data) {
		file, _ := files.Read(name) // it has been read
		for _, at := range word.FindAllIndex(file.Text, -1) {
			if string(file.Text[at[0]:at[1]]) != now {
				continue
			}
			c.source = files.with(map[string][]byte{file.Path: slices.Concat(file.Text[:at[0]], []byte(probe), file.Text[at[1]:])})
			if arrives() {
				return source{name, file, at[0], at[1], "", true}, true
			}
		}
	}
	return source{}, false
}

func (s source) set(value string) (d draft) {
	d.replace(s.file, s.start, s.end, s.quote+value+s.quote)
	return d
}

// owns reports whether a string is this root's to change, in this environment alone.
func (c *Config) owns(s source) bool {
	site := c.environmentFile()
	return s.plain && !c.downloaded(s.name) && within(c.Dir, s.name) && s.file.Path == s.name && (site == nil || site.name == s.name)
}

// ofAnEnvironment reports whether a file of variables, by its name, may describe one of several sites.
func ofAnEnvironment(name string) bool {
	name = strings.TrimSuffix(path.Base(name), ".json")
	return givesValues(name) && !strings.HasSuffix(name, ".auto.tfvars") && !Credential.MatchString(name) && !sample.MatchString(name)
}

var sample = regexp.MustCompile(`(?i)example|sample|template|\btests?/`)

// unnamedSites returns the files of variables that may each describe a site, where none is named: those
// in the root, and in folders below it that have no configuration of their own.
func (c *Config) unnamedSites() (sites []string, err error) {
	if len(c.VarFiles) > 0 || c.Terragrunt {
		return nil, nil
	}
	names, err := c.source.Walk(c.Dir, 2)
	for _, name := range slices.Sorted(slices.Values(names)) {
		configured := func(other string) bool { return path.Dir(other) == path.Dir(name) && path.Ext(other) == ".tf" }
		if ofAnEnvironment(name) && !strings.HasPrefix(name, ".") && !sample.MatchString(name) && (path.Dir(name) == "." || !slices.ContainsFunc(names, configured)) {
			sites = append(sites, name)
		}
	}
	return sites, err
}

// environmentFile returns the last of the given files of variables if others could be given in its place.
// All else in the root then serves those too, with states that cannot be seen from here.
func (c *Config) environmentFile() *file {
	for _, name := range slices.Backward(c.VarFiles) {
		if !ofAnEnvironment(name) {
			continue
		}
		beside, err := c.source.List(path.Dir(name))
		alternative := func(other string) bool {
			return ofAnEnvironment(other) && other != "terraform.tfvars" && !slices.Contains(c.VarFiles, path.Join(path.Dir(name), other))
		}
		if err != nil || path.Dir(name) != c.Dir || slices.ContainsFunc(beside, alternative) {
			return c.file(name)
		}
	}
	return nil
}
