package swap

import "bytes"

const fstabPath = "/etc/fstab"

func (h *host) planFstab() {
	f := h.Files[fstabPath]
	if h.Rewrite("comment out swap in "+fstabPath, f, withoutSwap(f.Content)) {
		h.source(fstabPath)
	}
}

// withoutSwap puts a # before each swap line, and keeps every byte.
func withoutSwap(fstab []byte) []byte {
	var out []byte
	for line := range bytes.Lines(fstab) {
		// Not bytes.Fields: a no-break space is part of a name.
		fields := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' })
		if len(fields) >= 3 && fields[0][0] != '#' && string(fields[2]) == "swap" {
			out = append(out, '#')
		}
		out = append(out, line...)
	}
	return out
}
