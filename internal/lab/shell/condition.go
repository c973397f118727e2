package shell

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/vfs"
)

func (s *shell) bracket(args []string) int {
	if len(args) == 0 || args[len(args)-1] != "]" {
		return s.failf(2, "[: missing ]")
	}
	return s.test(args[:len(args)-1])
}

func (s *shell) test(args []string) int {
	if len(args) == 0 {
		return 1
	}
	t := tester{p: s.p, args: args}
	holds := t.or()
	if t.err == nil && len(t.args) > 0 {
		t.err = fmt.Errorf("%s: unexpected operator", args[0])
	}
	if t.err != nil {
		return s.failf(2, "[: %v", t.err)
	}
	return statusOf(holds)
}

// tester evaluates the arguments of test by recursive descent.
type tester struct {
	p    *kernel.Proc
	args []string
	err  error
}

func (t *tester) accept(word string) bool {
	if len(t.args) == 0 || t.args[0] != word {
		return false
	}
	t.args = t.args[1:]
	return true
}

func (t *tester) or() bool {
	holds := t.and()
	for t.accept("-o") {
		holds = t.and() || holds
	}
	return holds
}

func (t *tester) and() bool {
	holds := t.primary()
	for t.accept("-a") {
		holds = t.primary() && holds
	}
	return holds
}

var binaryOperators = strings.Fields("= != < > -eq -ne -lt -le -gt -ge -nt -ot -ef")

func (t *tester) primary() bool {
	a := t.args
	switch {
	case len(a) == 0:
		return false
	case len(a) >= 3 && slices.Contains(binaryOperators, a[1]):
		t.args = a[3:]
		return t.binary(a[0], a[1], a[2])
	case len(a) > 1 && t.accept("!"):
		return !t.primary()
	case len(a) > 1 && t.accept("("):
		holds := t.or()
		if !t.accept(")") {
			t.err = vfs.Errno("closing paren expected")
		}
		return holds
	case len(a) > 1 && len(a[0]) == 2 && a[0][0] == '-' && strings.ContainsAny(a[0][1:], "bcdefghknprstuwxzGLOS"):
		t.args = a[2:]
		return t.unary(a[0][1], a[1])
	}
	t.args = a[1:]
	return a[0] != ""
}

func (t *tester) integer(text string) int {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		t.err = vfs.Errno("Illegal number: " + text)
	}
	return n
}

func (t *tester) binary(left, operator, right string) bool {
	switch operator {
	case "=", "!=", "<", ">":
		return map[string]bool{"=": left == right, "!=": left != right, "<": left < right, ">": left > right}[operator]
	case "-nt", "-ot", "-ef":
		a, errA := t.p.Stat(left)
		b, errB := t.p.Stat(right)
		return errA == nil && errB == nil &&
			map[string]bool{"-nt": a.Modified.After(b.Modified), "-ot": a.Modified.Before(b.Modified), "-ef": a.Inode == b.Inode}[operator]
	}
	order := cmp.Compare(t.integer(left), t.integer(right))
	return map[string]bool{
		"-eq": order == 0, "-ne": order != 0, "-lt": order < 0, "-le": order <= 0, "-gt": order > 0, "-ge": order >= 0,
	}[operator]
}

func (t *tester) unary(operator byte, operand string) bool {
	switch operator {
	case 'n', 'z':
		return (operand == "") == (operator == 'z')
	case 't':
		return isTerminal(t.p, t.integer(operand))
	case 'r', 'w', 'x':
		return t.p.Access(operand, map[byte]vfs.Perm{'r': vfs.Read, 'w': vfs.Write, 'x': vfs.Execute}[operator]) == nil
	}
	info, err := t.p.Describe(operand, operator != 'h' && operator != 'L')
	return err == nil && map[byte]bool{
		'e': true, 's': info.Size > 0, 'f': info.Type == vfs.Regular, 'd': info.Type == vfs.Directory,
		'h': info.Type == vfs.Symlink, 'L': info.Type == vfs.Symlink, 'b': info.Type == vfs.BlockDevice, 'c': info.Type == vfs.CharDevice,
		'u': info.Perm&0o4000 != 0, 'g': info.Perm&0o2000 != 0, 'k': info.Perm&vfs.Sticky != 0,
		'O': info.UID == t.p.UID, 'G': info.GID == t.p.GID,
	}[operator]
}
