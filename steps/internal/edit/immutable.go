package edit

import (
	"context"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Immutable returns a refusal for each path that has an attribute which stops even root from
// replacing it. Where attributes cannot be listed it returns none: the write then fails by
// itself, and harms nothing.
func Immutable(ctx context.Context, r step.Reader, paths ...string) ([]step.Problem, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	// lsattr fails for links, missing files and file systems without attributes, and still
	// lists the rest.
	result, err := r.Query(ctx, step.Exec(append([]string{"lsattr", "-d", "--"}, paths...)...))
	if err != nil {
		return nil, err
	}
	var refusals []step.Problem
	for line := range strings.Lines(result.Text()) {
		flags, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		path = strings.TrimSpace(path)
		refuse := func(what, flag string) {
			refusals = append(refusals, step.Problem{
				Reason: path + " is " + what + " (chattr +" + flag + ")",
				Fix:    "Somebody pinned it on purpose. If that no longer holds: " + step.Quote("chattr", "-"+flag, path),
			})
		}
		switch {
		case strings.Contains(flags, "i"):
			refuse("immutable", "i")
		case strings.Contains(flags, "a"):
			refuse("append-only", "a")
		}
	}
	return refusals, nil
}
