package ceph

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
)

// newKey returns a key as Ceph encodes one: a type, a time, a length, and the secret.
func newKey() string {
	key := binary.LittleEndian.AppendUint16([]byte{1, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 16)
	return base64.StdEncoding.EncodeToString(append(key, rand.Text()[:16]...))
}
