package cmd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay-run/belay/engine/step"
)

var (
	placeholder  = regexp.MustCompile(`^\[?[A-Z]+…?]?$`)
	inRepository = regexp.MustCompile(`^(\./)?(cmd|docs|engine|examples|internal|runbooks|scripts|steps)/[\w./-]*\w$`)
)

// eachCommand calls try with the words of each simple command of a script.
func eachCommand(script string, try func(words []string) error) error {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return err
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		var words []string
		for _, word := range call.Args {
			words = append(words, literal(word))
			err = errors.Join(err, tryPath(words[len(words)-1]))
		}
		if len(words) > 2 && strings.Join(words[:3], " ") == "go run ./cmd/belay" {
			words = append([]string{"belay"}, words[3:]...)
		}
		if fault := try(words); fault != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", strings.Join(words, " "), fault))
		}
	}
	return err
}

// literal returns a word without its quotes, or a placeholder if only running it would tell.
func literal(word *syntax.Word) string {
	for node := range syntax.Preorder(word) {
		switch node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ParamExp:
			return "VALUE"
		}
	}
	text, _ := expand.Literal(&expand.Config{}, word) // what could fail is ruled out
	return text
}

func tryPath(word string) (err error) {
	if inRepository.MatchString(word) {
		_, err = os.Stat(filepath.Join(repository, word))
	}
	return err
}

// tryScript requires that belay would accept each of its command lines as it stands.
func (a *app) tryScript(script string) error {
	return eachCommand(script, func(words []string) error {
		if words[0] != "belay" {
			return nil
		}
		command, rest, err := a.find(words[1:])
		if err != nil {
			return err
		} else if err := command.ParseFlags(rest); err != nil {
			return err
		}
		args := command.Flags().Args()
		vars, _ := command.Flags().GetStringArray("var") // not every command has it
		return errors.Join(command.ValidateArgs(args), command.ValidateFlagGroups(), a.tryNames(command, args, vars))
	})
}

// trySpan checks inline code, which may leave out arguments, values and, before a long flag,
// "belay", "belay run" or the whole command.
func (a *app) trySpan(span string) error {
	first, _, _ := strings.Cut(span, " ")
	if _, _, err := a.find([]string{first}); strings.Contains(span, " --") && err == nil && !strings.HasPrefix(span, "-") {
		span = "belay " + span
	} else if strings.Contains(span, " --") && slices.Contains(a.env().Loader().BuiltinNames(), first) {
		span = "belay run " + span
	}
	switch {
	case strings.HasPrefix(span, "--"):
		return tryFlags(a.everyCommand(), strings.Fields(span))
	case !strings.HasPrefix(span, "belay ") && !strings.Contains(span, "(belay "):
		var err error
		for word := range strings.FieldsSeq(span) {
			err = errors.Join(err, tryPath(word))
		}
		return err
	}
	return eachCommand(span, func(words []string) error {
		if words[0] != "belay" {
			return nil
		} else if placeholder.MatchString(words[1]) {
			return tryFlags(a.everyCommand(), words)
		}
		command, rest, err := a.find(words[1:])
		if err != nil {
			return err
		}
		var args, vars []string
		for i, word := range rest {
			if i == len(args) && !strings.HasPrefix(word, "-") {
				args = append(args, word)
			} else if i > 0 && rest[i-1] == "--var" {
				vars = append(vars, word)
			}
		}
		return errors.Join(tryFlags([]*cobra.Command{command}, rest), a.tryNames(command, args, vars))
	})
}

// wholeRoot is root with what cobra adds when it runs.
func (a *app) wholeRoot() *cobra.Command {
	root := a.root()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	return root
}

func (a *app) find(words []string) (*cobra.Command, []string, error) {
	command, rest, err := a.wholeRoot().Find(words)
	command.InitDefaultHelpFlag()
	return command, rest, err
}

func (a *app) everyCommand() []*cobra.Command {
	commands := []*cobra.Command{a.wholeRoot()}
	commands[0].InitDefaultHelpFlag()
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
	}
	return commands
}

// tryFlags requires that one of the commands has each flag among words.
func tryFlags(commands []*cobra.Command, words []string) error {
	for _, word := range words {
		name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
		has := func(c *cobra.Command) bool {
			if len(word) == 2 {
				return c.Flags().ShorthandLookup(name) != nil
			}
			return c.Flag(name) != nil
		}
		if word == "--" {
			break
		} else if strings.HasPrefix(word, "-") && name != "" && !slices.ContainsFunc(commands, has) {
			return fmt.Errorf("there is no flag %s", word)
		}
	}
	return nil
}

// tryNames requires that a command's first argument exists: a runbook with these variables, a kind
// or a drill. A runbook's file must stand earlier on the page, unless it is named by a path.
func (a *app) tryNames(command *cobra.Command, args, vars []string) error {
	if len(args) == 0 || placeholder.MatchString(args[0]) {
		return nil
	}
	name := args[0]
	switch command.Name() {
	case "describe":
		if slices.ContainsFunc(a.kinds, func(k step.Kind) bool { return k.Name == name }) {
			return nil
		}
		return a.tryRunbook(name, nil)
	case "run", "plan", "validate":
		if strings.HasPrefix(name, "./") {
			return nil
		} else if inRepository.MatchString(name) {
			return readerIn(repository).tryRunbook(name, vars)
		}
		return a.tryRunbook(name, vars)
	case "drill":
		_, err := chooseScenario(args)
		return err
	case "runs":
		return fmt.Errorf("runs has no command %s", name)
	}
	return nil
}
