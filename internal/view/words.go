package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Harmless spells out every character that could move the cursor, change the terminal's state or
// reorder text. Newlines and tabs stay.
func Harmless(text string) string {
	harmful := func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029')
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, harmful) {
		return text
	}
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		switch {
		case !harmful(r):
			safe.WriteRune(r)
		case r < 0x100:
			fmt.Fprintf(&safe, `\x%02x`, r)
		default:
			fmt.Fprintf(&safe, `\u%04x`, r)
		}
	}
	return safe.String()
}

// oneLine is [Harmless] for a name, which must not start a line of its own.
func oneLine(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", " ").Replace(Harmless(text))
}

// Elapsed returns a duration as precisely as a person cares.
func Elapsed(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	}
	return d.Round(time.Second).String()
}

// Flat is [Harmless] for a cell or a title: one line, with single spaces.
func Flat(text string) string { return squeeze(Harmless(text)) }

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// Count returns "1 run" or "2 runs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// AndMore ends a list of which n items are left out.
func AndMore(n int) string { return fmt.Sprintf("and %d more", n) }

// some lists the first of many names.
func some(names []string, most int) string {
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " " + AndMore(len(names)-most)
	}
	return strings.Join(names, ", ")
}

// ReadableJSON encodes data again, so that < and & show as themselves. It is not yet [Harmless].
func ReadableJSON(data json.RawMessage) string {
	var value any
	var out strings.Builder
	decoder, encoder := json.NewDecoder(bytes.NewReader(data)), json.NewEncoder(&out)
	decoder.UseNumber()
	encoder.SetEscapeHTML(false)
	if decoder.Decode(&value) != nil || encoder.Encode(value) != nil {
		return string(data)
	}
	return strings.TrimSpace(out.String())
}
