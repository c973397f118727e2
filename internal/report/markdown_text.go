package report

import (
	"regexp"
	"strings"

	"github.com/belay-run/belay/internal/view"
)

// markup matches a word that CommonMark, GFM or a forge could take for more than text: emphasis,
// links, HTML, entities, mathematics, bare addresses, mentions, issue numbers and emoji.
var markup = regexp.MustCompile("[\\\\`*\\[\\]<>&~#$@]" + `|(^|[^[:alnum:]_])_|_([^[:alnum:]_]|$)|://|(?i:www\.)|:[[:alpha:]_+-][\w+-]*:`)

// blockMarker matches a word that would begin a list or a rule at the start of a line.
var blockMarker = regexp.MustCompile(`^([-+=]+|\d+[.)])$`)

// inline returns Markdown on one line, fit for a table's cell, that shows text as it is but for
// its runs of spaces.
//
// A doubtful word goes in a code span. Backslashes would not do: forges find addresses and mentions
// in the text that is left once the escapes are gone.
func inline[S ~string](text S) string {
	lines := strings.Split(strings.TrimSpace(view.Harmless(string(text))), "\n")
	for n, line := range lines {
		all := strings.Fields(line)
		for i, word := range all {
			all[i] = aroundPipes(word, func(piece string) string {
				if markup.MatchString(piece) || n == 0 && i == 0 && blockMarker.MatchString(piece) {
					return codeSpan(piece)
				}
				return piece
			})
		}
		lines[n] = strings.Join(all, " ")
	}
	return strings.Join(lines, "<br>")
}

// aroundPipes keeps pipes out of code spans, where parsers disagree on whether one ends a cell.
func aroundPipes(word string, each func(string) string) string {
	pieces := strings.Split(word, "|")
	for i, piece := range pieces {
		pieces[i] = each(piece)
	}
	return strings.Join(pieces, `\|`)
}

// codeSpan takes a word with no space in it.
func codeSpan(word string) string {
	fence := fenceFor(word, 1)
	if len(fence) > 1 {
		word = " " + word + " "
	}
	return fence + word + fence
}

// fenced returns a code block that text cannot end.
func fenced[S ~string](language string, text S) string {
	body := strings.TrimRight(view.Harmless(string(text)), "\n")
	fence := fenceFor(body, 3)
	return fence + language + "\n" + body + "\n" + fence
}

// fenceFor returns more backticks than text has in a row.
func fenceFor(text string, least int) string {
	run := 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
