package shell

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

var (
	formatPart = regexp.MustCompile(`(?s)\\[0-7]{1,3}|\\.|%[-+ #0]*\d*(\.\d*)?.?`)
	echoEscape = regexp.MustCompile(`(?s)\\0[0-7]{0,3}|\\[1-7][0-7]{0,2}|\\.`)
)

// unescape returns what one backslash escape stands for.
func unescape(escape string) string {
	if n, err := strconv.ParseUint(escape[1:], 8, 16); err == nil {
		return string([]byte{byte(n)})
	}
	if i := strings.Index(`abefnrtv\`, escape[1:]); i >= 0 {
		return "\a\b\x1b\f\n\r\t\v\\"[i : i+1]
	}
	return escape
}

func (s *shell) output(name, text string) int {
	if _, err := io.WriteString(s.p.Stdout(), text); err != nil {
		return s.failf(1, "%s: %[1]s: I/O error", name)
	}
	return 0
}

// echo expands escapes unasked and knows only -n, as that of dash does.
func (s *shell) echo(args []string) int {
	end := "\n"
	if len(args) > 0 && args[0] == "-n" {
		args, end = args[1:], ""
	}
	return s.output("echo", echoEscape.ReplaceAllStringFunc(strings.Join(args, " "), unescape)+end)
}

func (s *shell) printf(args []string) int {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	} else if len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		return s.failf(2, "printf: Illegal option %s", args[0][:2])
	}
	if len(args) == 0 {
		return s.failf(2, "printf: usage: printf format [arg ...]")
	}
	format, args := args[0], args[1:]
	var out strings.Builder
	status := 0
	for {
		before := len(args)
		out.WriteString(formatPart.ReplaceAllStringFunc(format, func(part string) string {
			switch {
			case part[0] == '\\':
				return unescape(part)
			case part == "%%":
				return "%"
			}
			arg := ""
			if len(args) > 0 {
				arg, args = args[0], args[1:]
			}
			text, failure := s.convert(part, arg)
			status = max(status, failure)
			return text
		}))
		if len(args) == 0 || len(args) == before {
			return max(status, s.output("printf", out.String()))
		}
	}
}

func (s *shell) convert(directive, arg string) (text string, status int) {
	flags, verb := directive[:len(directive)-1], directive[len(directive)-1:]
	switch verb {
	case "s":
		return fmt.Sprintf(directive, arg), 0
	case "b":
		return fmt.Sprintf(flags+"s", echoEscape.ReplaceAllStringFunc(arg, unescape)), 0
	case "c":
		return arg[:min(1, len(arg))], 0
	case "d", "i", "u", "o", "x", "X":
		n, err := strconv.ParseInt(strings.TrimSpace(arg), 0, 64)
		if len(arg) > 1 && strings.ContainsAny(arg[:1], `'"`) {
			n = int64(arg[1])
		} else if err != nil && arg != "" {
			status = s.failf(1, "printf: %s: expected numeric value", arg)
		}
		return fmt.Sprintf(flags+strings.NewReplacer("i", "d", "u", "d").Replace(verb), n), status
	}
	return "", s.failf(2, "printf: %s: invalid directive", directive)
}
