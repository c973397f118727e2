package tf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

const backedUp = "The state is backed up in "

// Backup copies the state to a private file on the root's host, and prints and returns its path.
// The path is empty where there is no state yet. It is a named write, so an Apply makes one backup
// of a root.
func (r Root) Backup(ctx context.Context, w step.Writer) (string, error) {
	keep, err := r.Reader.Keep(ctx)
	if err != nil {
		return "", err
	}
	// Until it is whole, the copy does not have a backup's name.
	c := r.script(claimScript+`claim "$1/state-" .part
part=$file
`+removeOnExit("part")+r.line("state pull")+` >"$part" 2>/dev/null || exit
[ -s "$part" ] || { echo "There is no state to back up yet."; exit 0; }
claim "$1/state-" .tfstate
mv -f "$part" "$file" || exit
trap - EXIT
sync "$file" 2>/dev/null
printf '%s%s\n' "$2" "$file"`, keep, backedUp)
	c.Show, c.Repeatable = true, true
	result, err := r.Writer(w).Run(ctx, "back up the state of "+r.String(), c)
	if err != nil {
		return "", err
	} else if result.ExitCode != 0 {
		// The program's errors could not go into output that is shown, so they are asked for again.
		if _, err := r.read(ctx, "state pull"); err != nil {
			return "", err
		}
		return "", result.Err("the backup of the state")
	}
	if file, ok := strings.CutPrefix(strings.TrimSuffix(string(result.Stdout), "\n"), backedUp); ok {
		return file, nil
	}
	return "", nil
}

// ReadBackup returns the state that [Root.Backup] saved. Unlike the live one, it is the same
// whenever an Apply is entered.
func (r Root) ReadBackup(ctx context.Context, backup string) (*State, error) {
	_, state, err := r.readBackup(ctx, backup)
	return state, err
}

func (r Root) readBackup(ctx context.Context, backup string) ([]byte, *State, error) {
	var file step.File
	if backup != "" {
		var err error
		if file, err = r.Reader.ReadFile(ctx, step.FileRef{Path: backup, Secret: true, Large: true}); err != nil {
			return nil, nil, err
		} else if file.Type != step.Regular {
			return nil, nil, fmt.Errorf("the backup %s is gone", backup)
		}
	}
	state, err := r.parseState(file.Content)
	return file.Content, state, err
}

// Edit backs the state up, has change alter the attributes of the current object at an address,
// and pushes the result, in which every other byte but the serial is as it was. It returns the
// backup's path, also beside an error. An Apply may call it once for a root.
//
// change is given the instance as the backup has it, and must do the same each time it is called.
// If somebody else writes the state after the backup, nothing is pushed.
func (r Root) Edit(ctx context.Context, w step.Writer, address Address, change func(*Instance) error) (backup string, err error) {
	if backup, err = r.Backup(ctx, w); err != nil {
		return "", err
	}
	document, state, err := r.readBackup(ctx, backup)
	if err != nil {
		return backup, err
	}
	old, ok := state.Find(address)
	if !ok {
		return backup, fmt.Errorf("the state of %s has no %s", r, address)
	}
	edited := old
	if err := change(&edited); err != nil || bytes.Equal(edited.Attributes.raw, old.Attributes.raw) {
		return backup, err
	}
	if document, err = splice(document, old.place, edited.Attributes.raw); err != nil {
		return backup, fmt.Errorf("edit %s: %w", address, err)
	}
	// The program takes any higher serial. Only the very next one collides with a write made since.
	if document, err = splice(document, Path{"serial"}, strconv.AppendUint(nil, state.Serial+1, 10)); err != nil {
		return backup, err
	}
	refusal, err := r.push(ctx, w, backup+".next", document)
	if err != nil {
		return backup, err
	}
	// A push that is made again after its outcome was lost is refused, so only the content tells.
	now, err := r.Pull(ctx)
	if err != nil {
		return backup, errors.Join(refusal, fmt.Errorf("verify the push: %w", err))
	} else if stored, ok := now.Find(address); ok && holdsEdit(stored.Attributes, old.Attributes, edited.Attributes) {
		return backup, nil
	} else if refusal != nil {
		return backup, refusal
	}
	return backup, &step.Problem{
		Reason: fmt.Sprintf("the state of %s was pushed, but does not hold the change to %s", r, address),
		Fix:    "See who else writes this state, and whether its backend locks. It was backed up in " + backup + ".",
	}
}

// push stores a state by way of a private file, which it removes. That the program would not take
// it is a refusal; an error means that it could not be asked.
func (r Root) push(ctx context.Context, w step.Writer, file string, document []byte) (refusal, err error) {
	w = r.Writer(w)
	if err := w.WriteFile(ctx, "write the new state of "+r.String(), step.FileWrite{Path: file, Content: document, Secret: true}); err != nil {
		return nil, err
	}
	c := r.secretScript("umask 077; file=$1\n"+removeOnExit("file")+"must "+r.line("state push", file), file)
	c.Repeatable = true
	result, err := w.Run(ctx, "push the state of "+r.String(), c)
	if err == nil && result.ExitCode != 0 {
		return r.failed("state push", result), nil
	}
	return nil, err
}

// holdsEdit reports whether stored has each attribute in which edited differs from old.
func holdsEdit(stored, old, edited Attributes) bool {
	got, was, want := stored.value(), old.value(), edited.value()
	for _, name := range want.keys() {
		if !reflect.DeepEqual(was.at(name), want.at(name)) && !reflect.DeepEqual(got.at(name), want.at(name)) {
			return false
		}
	}
	return true
}

// Forget removes what an address covers from the state. backup is what [Root.Backup] returned.
func (r Root) Forget(ctx context.Context, w step.Writer, address Address, backup string) error {
	// Left to itself, the program puts a copy of a local state beside the configuration.
	spare := backup + ".spare"
	script := "umask 077; file=$1\n" + removeOnExit("file") + "must " + r.line("state rm", "-backup="+spare, address.String())
	return r.write(ctx, w, "remove "+address.String()+" from the state", "state rm", r.secretScript(script, spare))
}

// Import records the object with an id at an address, which must be configured.
func (r Root) Import(ctx context.Context, w step.Writer, address Address, id string) error {
	script := "umask 077\nmust " + r.line("import", address.String(), id)
	return r.write(ctx, w, "import "+address.String(), "import", r.secretScript(script))
}
