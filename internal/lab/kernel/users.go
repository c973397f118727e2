package kernel

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/lab/vfs"
)

// SystemPath is the PATH of root and of daemons.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// User is an account in /etc/passwd.
type User struct {
	vfs.Cred
	Name, Home string
}

// Env returns the environment that a login gives the user.
func (u User) Env() map[string]string {
	env := map[string]string{"HOME": u.Home, "USER": u.Name, "LOGNAME": u.Name, "SHELL": "/bin/sh", "PATH": SystemPath}
	if u.UID != 0 {
		env["PATH"] = "/usr/local/bin:/usr/bin:/bin:/usr/games"
	}
	return env
}

// Lines splits text into lines, without their ends.
func Lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// Record returns the fields of the line in /etc/passwd or /etc/group, named by
// database, that has key as its name or number. It returns nil if none has.
func (m *Machine) Record(database, key string) []string {
	for _, line := range Lines(m.FS.Text("/etc/" + database)) {
		if f := strings.Split(line, ":"); len(f) >= 4 && (f[0] == key || f[2] == key) {
			return f
		}
	}
	return nil
}

// NameOf returns the name of a number in the passwd or group database, or else the number.
func (m *Machine) NameOf(database string, id int) string {
	if f := m.Record(database, strconv.Itoa(id)); f != nil {
		return f[0]
	}
	return strconv.Itoa(id)
}

// User finds an account by name or number.
func (m *Machine) User(key string) (User, bool) {
	f := m.Record("passwd", key)
	if len(f) < 7 {
		return User{}, false
	}
	u := User{Name: f[0], Home: f[5]}
	u.UID, _ = strconv.Atoi(f[2])
	u.GID, _ = strconv.Atoi(f[3])
	for _, line := range Lines(m.FS.Text("/etc/group")) {
		if g := strings.Split(line, ":"); len(g) == 4 && slices.Contains(strings.Split(g[3], ","), u.Name) {
			gid, _ := strconv.Atoi(g[2])
			u.Groups = append(u.Groups, gid)
		}
	}
	return u, true
}

// AddUser makes an account with its own group and home.
func (m *Machine) AddUser(name string, id int) {
	home := "/home/" + name
	m.FS.Put("/etc/passwd", m.FS.Text("/etc/passwd")+fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh\n", name, id, home), 0o644)
	m.FS.Put("/etc/group", m.FS.Text("/etc/group")+fmt.Sprintf("%s:x:%d:\n", name, id), 0o644)
	m.FS.PutDir(home)
	m.FS.Own(home, id, id, 0o755)
}
