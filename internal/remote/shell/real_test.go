//go:build real

package shell

func init() { shells = [][]string{{"dash"}, {"bash", "--posix"}, {"busybox", "sh"}} }
