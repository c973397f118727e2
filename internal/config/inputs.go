package config

import (
	"fmt"
	"os"
	"sync"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/journal"
)

// Inputs is what expressions read from the operator's machine. Each file and environment
// variable is read once, so that a run sees one value of it from validation to resume.
// The zero value is ready, and it is safe for concurrent use.
type Inputs struct {
	// Instead, if set, answers in place of the operator's machine.
	Instead func(function, argument string) (journal.Input, error)

	mu    sync.Mutex
	known map[inputKey]journal.Input
	fresh []journal.Input
}

type inputKey struct{ function, argument string }

// Preset supplies an input from a journal.
func (in *Inputs) Preset(input journal.Input) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.store(input)
}

// Drain returns the inputs that were read since the last call, for the journal.
func (in *Inputs) Drain() []journal.Input {
	in.mu.Lock()
	defer in.mu.Unlock()
	fresh := in.fresh
	in.fresh = nil
	return fresh
}

func (in *Inputs) store(input journal.Input) {
	if in.known == nil {
		in.known = map[inputKey]journal.Input{}
	}
	in.known[inputKey{input.Function, string(input.Argument)}] = input
}

func (in *Inputs) get(function, argument string, read func() (value string, set bool, err error)) (string, bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	input, ok := in.known[inputKey{function, argument}]
	if !ok && in.Instead != nil {
		var err error
		if input, err = in.Instead(function, argument); err != nil {
			return "", false, err
		}
		in.store(input)
	} else if !ok {
		value, set, err := read()
		if err != nil {
			return "", false, err
		} else if !utf8.ValidString(value) {
			return "", false, fmt.Errorf(`%s is not UTF-8 text; the kind "file" copies any file with its argument "source"`, argument)
		}
		// Expressions see only the composed form, so it is the one in which a secret is masked.
		value = cty.NormalizeString(value)
		input = journal.Input{Function: function, Argument: journal.Text(argument), Value: journal.Text(value), Unset: !set}
		in.store(input)
		in.fresh = append(in.fresh, input)
	}
	return string(input.Value), !input.Unset, nil
}

// File returns the text of the file at an absolute path, in composed form (NFC).
func (in *Inputs) File(path string) (string, error) {
	text, _, err := in.get("file", path, func() (string, bool, error) {
		data, err := readLimited(path)
		return string(data), true, err
	})
	return text, err
}

// Read returns the value that the run has for an input of its record.
func (in *Inputs) Read(input journal.Input) (string, error) {
	if input.Function == "file" {
		return in.File(string(input.Argument))
	}
	value, _, err := in.env(string(input.Argument))
	return value, err
}

func (in *Inputs) env(name string) (string, bool, error) {
	return in.get("env", name, func() (string, bool, error) {
		value, set := os.LookupEnv(name)
		return value, set, nil
	})
}
