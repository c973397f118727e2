package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// utf8Locales are those that every node has.
var utf8Locales = []string{"C.UTF-8", "C.utf8", "en_US.UTF-8"}

// decodeArgs reads arguments in the locale's encoding, as Proxmox's programs do. In ASCII each
// other byte becomes U+FFFD, so the text is lost.
func decodeArgs(args []string, env map[string]string) []string {
	isUTF8 := slices.Contains(utf8Locales, cmp.Or(env["LC_ALL"], env["LC_CTYPE"], env["LANG"]))
	decoded := make([]string, len(args))
	for i, arg := range args {
		var text strings.Builder
		for _, b := range []byte(arg) {
			if isUTF8 || b < utf8.RuneSelf {
				text.WriteByte(b)
			} else {
				text.WriteRune(utf8.RuneError)
			}
		}
		decoded[i] = strings.ToValidUTF8(text.String(), string(utf8.RuneError))
	}
	return decoded
}

// encodeText escapes a description as configuration files and qm config have it.
func encodeText(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '%' || b == ':' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// perlPrint returns what Perl writes for text to a stream with no encoding: Latin-1 if that can hold
// it, and otherwise UTF-8, with a warning.
func perlPrint(text string) (written string, wide bool) {
	var latin1 []byte
	for _, r := range text {
		if r > unicode.MaxLatin1 {
			return text, true
		}
		latin1 = append(latin1, byte(r))
	}
	return string(latin1), false
}
