package script

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Advice is text for people, in which the lines that begin with belay are commands.
type Advice struct {
	Text     string     // all of it
	Prose    string     // the lines that are not commands
	Commands [][]string // the others, in words that are quoted for sh
}

// commandStart finds a command that begins a line, or that a sentence leads up to.
var commandStart = regexp.MustCompile("(^|: |`)belay ")

// Advise puts the values into text. Only text itself can begin a command, and in one a value stays
// within its word.
func (b *Builder) Advise(text string) (advice Advice) {
	var all, prose []string
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		trimmed := strings.TrimSpace(line)
		if strings.HasPrefix(trimmed, "belay ") {
			words, places := strings.Split(trimmed, " "), placesIn(trimmed)
			for i, word := range words {
				words[i] = b.display(word, places)
			}
			advice.Commands = append(advice.Commands, words)
			margin, _, _ := strings.Cut(line, trimmed)
			all = append(all, margin+strings.Join(words, " "))
			continue
		}
		var command string
		if at := commandStart.FindStringIndex(line); at != nil {
			line, command = line[:at[1]], line[at[1]:]
		}
		line = Disown(b.Plain(line) + b.display(command, placesIn(command)))
		all, prose = append(all, line), append(prose, strings.TrimSpace(line))
	}
	advice.Text, advice.Prose = strings.Join(all, "\n"), strings.TrimSpace(strings.Join(prose, "\n"))
	return advice
}

// Plain puts the values into text as they are.
func (b *Builder) Plain(text string) string {
	return b.replace(text, func(index int, escapes, dollar string) string { return escapes + dollar + b.values[index] })
}

var commandLike = regexp.MustCompile(`(?m)^[ \t]*belay `)

// Disown marks the lines of text that look like commands as somebody else's words.
func Disown(text string) string { return commandLike.ReplaceAllString(text, "| $0") }

// placesIn takes a value to be bare unless it is plainly within quotes. A line for people may go
// on in a sentence, and so need not parse.
func placesIn(line string) map[int]place {
	places := map[int]place{}
	if file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(line), ""); err == nil {
		places = survey(file).places
	}
	for _, match := range placeholder.FindAllStringSubmatch(line, -1) {
		if index, err := strconv.Atoi(match[3]); err == nil && places[index] != inSingleQuotes && places[index] != inDoubleQuotes {
			places[index] = bare
		}
	}
	return places
}
