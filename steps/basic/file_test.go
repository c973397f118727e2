package basic_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

const (
	oldSecret = "old-hunter2"
	newSecret = "new-hunter3"
)

// traces are the forms in which a file that holds secret could give itself away.
func traces(secrets ...string) (forms []string) {
	for _, secret := range secrets {
		forms = append(forms, secret, base64.RawStdEncoding.EncodeToString([]byte(secret)), fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
	}
	return forms
}

func fileStep(args string) string { return block("step", "file", `path = "/srv/t/f"; `+args) }

// holds is a script that requires the file's content, and its mode and owner as "644 root:root".
func holds(content, access string) string {
	return fmt.Sprintf(`[ "$(cat f)" = '%s' ]; [ "$(stat -c '%%a %%U:%%G' f)" = '%s' ]`, content, access)
}

const (
	oldFile       = "echo old >f; chown ops:ops f; chmod 640 f"
	oldSecretFile = "printf " + oldSecret + " >f; chown ops:ops f; chmod 640 f"
	secretArgs    = `source = "secret"; sensitive = true`
	noCopy        = `for kept in /var/lib/belay/undo/*/*; do [ ! -e "$kept" ]; done`
)

var (
	largeContent = strings.Repeat("\x00\xff binary\n", 150_000)
	secretSource = map[string]string{"secret": newSecret}
)

func hasHash(content string) string {
	return fmt.Sprintf(`[ "$(sha256sum <f)" = '%x  -' ]`, sha256.Sum256([]byte(content)))
}

var fileCases = []scenario{
	{
		name: "a new file", runbook: fileStep(`content = "new\n"`),
		want: changed, says: []string{"create /srv/t/f", "+new"}, then: holds("new", "644 root:root"), undone: "[ ! -e f ]",
	},
	{
		name: "an empty file", runbook: fileStep(`content = ""`),
		want: changed, then: "[ -f f ]; [ ! -s f ]", undone: "[ ! -e f ]",
	},
	{
		name: "mode and owner are kept", given: oldFile, runbook: fileStep(`content = "new\n"`),
		want: changed, says: []string{"-old", "+new"}, then: holds("new", "640 ops:ops"), undone: holds("old", "640 ops:ops"),
	},
	{
		name: "a file is replaced whole, and not written over", given: oldFile + "; stat -c %i f >inode", runbook: fileStep(`content = "new\n"`),
		want: changed, then: `[ "$(stat -c %i f)" != "$(cat inode)" ]; rm inode; [ "$(ls -A)" = f ]`,
	},
	{
		name: "mode and owner come with the content", given: oldFile, runbook: fileStep(`content = "new\n"; mode = "0600"; owner = "root:0"`),
		want: changed, says: []string{"mode 0600 (now 0640)"}, then: holds("new", "600 root:root"), undone: holds("old", "640 ops:ops"),
	},
	{
		name: "mode and owner alone", given: oldFile, runbook: fileStep(`mode = "4755"; owner = "root"`),
		want: changed, then: holds("old", "4755 root:ops"), undone: holds("old", "640 ops:ops"),
	},
	{
		name: "a group alone keeps the set-id bits", given: "echo old >f; chmod 4755 f", runbook: fileStep(`group = "ops"`),
		want: changed, then: holds("old", "4755 root:ops"), undone: holds("old", "4755 root:root"),
	},
	{
		name: "a file that is right", given: oldFile, runbook: fileStep(`content = "old\n"; mode = 640; owner = "ops"`), want: ok,
	},
	{
		name: "a name that needs quoting", runbook: block("step", "file", `path = "/srv/t/-a 'b' $(c)"; content = "x"; mode = "0600"`),
		want: changed, then: `[ -f "./-a 'b' \$(c)" ]`, undone: `[ -z "$(ls -A)" ]`,
	},
	{
		name: "a small binary source has no diff", files: map[string]string{"blob": "\x00nothing to read"}, runbook: fileStep(`source = "blob"`),
		want: changed, hides: []string{"@@"}, then: hasHash("\x00nothing to read"), undone: "[ ! -e f ]",
	},
	{
		name: "a large source", given: oldFile, files: map[string]string{"blob": largeContent}, runbook: fileStep(`source = "blob"`),
		want: changed, hides: []string{"@@"}, then: hasHash(largeContent), undone: holds("old", "640 ops:ops") + "; " + noCopy,
	},
	{
		name: "a large file is replaced by a small one", given: "head -c 1100000 /dev/zero >f", runbook: fileStep(`content = "new"`),
		want: changed, then: holds("new", "644 root:root"), undone: hasHash(strings.Repeat("\x00", 1100000)),
	},
	{
		name: "a file too large to keep", real: true, given: "truncate -s 257M f", runbook: fileStep(`absent = true`),
		want: changed, says: []string{"rollback cannot bring it back"}, then: "[ ! -e f ]; " + noCopy,
	},

	{
		name: "a link is written through", given: "echo old >real; ln -s real f", runbook: fileStep(`content = "new\n"`),
		want: changed, says: []string{"/srv/t/real (through the link /srv/t/f)"},
		then: "[ -L f ]; grep -qx new real", undone: "[ -L f ]; grep -qx old real",
	},
	{
		name: "a dangling link gets its target", given: "ln -s real f", files: secretSource, runbook: fileStep(secretArgs),
		want: changed, then: "[ -L f ]; [ -f real ]", undone: "[ -L f ]; [ ! -e real ]",
	},
	{
		name: "absent removes a file", given: "echo old >f", runbook: fileStep(`absent = true`),
		want: changed, says: []string{"-old"}, then: "[ ! -e f ]", undone: holds("old", "644 root:root"),
	},
	{
		name: "absent removes a link and not its target", given: "mkdir real; ln -s real f", runbook: fileStep(`absent = true`),
		want: changed, then: "[ ! -L f ]; [ -d real ]", undone: `[ "$(readlink f)" = real ]`,
	},
	{
		name: "absent does not show a private file", given: oldSecretFile, runbook: fileStep(`absent = true`),
		want: changed, hides: traces(oldSecret), then: "[ ! -e f ]", undone: holds(oldSecret, "640 ops:ops") + "; " + noCopy,
	},

	{
		name: "a new secret is private", files: secretSource, runbook: fileStep(secretArgs),
		want: changed, hides: traces(newSecret), then: holds(newSecret, "600 root:root"), undone: "[ ! -e f ]; " + noCopy,
	},
	{
		name: "a replaced secret stays on its host", given: oldSecretFile, files: secretSource, runbook: fileStep(secretArgs),
		want: changed, hides: traces(oldSecret, newSecret),
		then: holds(newSecret, "640 ops:ops") + `; [ "$(ls -A)" = f ]
			[ "$(stat -c '%a %U' /var/lib/belay/undo/*/before)" = '600 root' ]; [ "$(stat -c %a /var/lib/belay/undo)" = 700 ]`,
		undone: holds(oldSecret, "640 ops:ops") + "; " + noCopy,
	},
	{
		name: "content that derives from a secret", given: oldSecretFile, files: secretSource,
		runbook: fileStep(`content = sensitive(file("secret"))`),
		want:    changed, hides: traces(oldSecret, newSecret), then: holds(newSecret, "640 ops:ops"),
	},

	{name: "a directory", given: "mkdir f", runbook: fileStep(`content = "x"`), want: failed, says: []string{"is a directory"}},
	{name: "absent on a directory", given: "mkdir f", runbook: fileStep(`absent = true`), want: failed, then: "[ -d f ]"},
	{name: "a pipe", real: true, given: "mkfifo f", runbook: fileStep(`content = "x"`), want: failed, says: []string{"device, socket or pipe"}},
	{
		name: "an immutable file", given: "echo old >f; chattr +i f", runbook: fileStep(`content = "x"`),
		want: failed, says: []string{"chattr -i /srv/t/f"}, then: "chattr -i f",
	},
	{
		name: "a missing folder", runbook: block("step", "file", `path = "/srv/t/no/f"; content = "x"`),
		want: failed, says: []string{"mkdir -p /srv/t/no"},
	},
	{name: "a link into a missing folder", given: "ln -s no/where f", runbook: fileStep(`content = "x"`), want: failed, then: "[ -L f ]"},
	{name: "a missing source", runbook: fileStep(`source = "nope"`), want: failed, says: []string{"nope is missing"}},
	{name: "a mode for a missing file", runbook: fileStep(`mode = "0600"`), want: failed, says: []string{"give content or source"}},
	{
		name: "unknown accounts", runbook: fileStep(`content = "x"; owner = "nemo:nautilus"`),
		want: failed, says: []string{"no user nemo", "no group nautilus"}, then: "[ ! -e f ]",
	},
	{name: "no sudo", runbook: fileStep(`content = "x"; sudo = false`), want: failed, says: []string{"sudo = true"}},

	{
		name: "a file that changes after the look", given: oldFile, runbook: fileStep(`content = "new"`), meddle: "echo other >f",
		want: failed, says: []string{"has changed since it was inspected"}, then: holds("other", "640 ops:ops"),
	},
	{
		name: "a secret that changes after the look", given: oldFile, files: secretSource,
		runbook: fileStep(secretArgs), meddle: "echo other >f",
		want: failed, says: []string{"has changed since it was inspected"}, then: holds("other", "640 ops:ops") + "; " + noCopy,
	},
	{
		name: "rollback spares a later edit", given: oldFile, runbook: fileStep(`content = "new"`),
		want: changed, then: "echo later >f", undoRefused: "has changed since", undone: holds("later", "640 ops:ops"),
	},
	{
		name: "rollback spares a later secret", given: oldSecretFile, files: secretSource, runbook: fileStep(secretArgs),
		want: changed, then: "printf later-hunter4 >f", hides: traces(oldSecret, newSecret, "later-hunter4"),
		undoRefused: "has changed since", undone: holds("later-hunter4", "640 ops:ops"),
	},
	{
		name: "rollback spares a later mode", given: oldFile, runbook: fileStep(`mode = "0600"`),
		want: changed, then: "chmod 444 f", undoRefused: "has changed since", undone: holds("old", "444 ops:ops"),
	},
	{
		name: "rollback does not use a damaged copy", given: oldSecretFile, files: secretSource, runbook: fileStep(secretArgs),
		want: changed, then: `for kept in /var/lib/belay/undo/*/before; do echo >"$kept"; done`,
		undoRefused: "missing or damaged", undone: holds(newSecret, "640 ops:ops"),
	},
	{
		name: "rollback does not take a lost copy for done", given: oldSecretFile, files: secretSource, runbook: fileStep(secretArgs),
		want: changed, then: "rm -r /var/lib/belay", undoRefused: "what rollback needs is not in", undone: holds(newSecret, "640 ops:ops"),
	},

	{
		name: "a check sees the outputs", given: oldFile, want: ok,
		runbook: block("check", "file", `path = "/srv/t/f"; condition = self.mode == "0640" && self.owner == "ops" && self.size == 4`),
	},
	{
		name: "a check changes nothing", given: oldFile, runbook: block("check", "file", `path = "/srv/t/f"; content = "new"`),
		want: failed, then: holds("old", "640 ops:ops"),
	},
}
