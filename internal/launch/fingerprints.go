package launch

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay-run/belay/internal/atomicfile"
)

// fingerprints tell whether a secret is the one that a run had. They lie in the run's folder, beside
// its record and no part of it: no export has them. They are slow to make, and too short to confirm
// a guess at any but a weak secret. They are for one goroutine at a time.
type fingerprints struct {
	Salt   string                 `json:"salt"`
	Prints map[string]fingerprint `json:"prints"`

	path string
	sums map[string]string // by secret
}

type fingerprint struct {
	Sum string `json:"sum"`
	// Since is the first event that this value belongs to, if the secret had another before.
	Since int `json:"since,omitempty"`
}

const (
	fingerprintRounds = 100_000
	fingerprintBytes  = 3
)

// fingerprints returns those of a run. A run with no secrets has none, nor has one of the first release.
func (e Env) fingerprints(id string) (*fingerprints, error) {
	f := noFingerprints()
	f.path = filepath.Join(e.Store.Dir(id), "fingerprints.json")
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err == nil {
		err = json.Unmarshal(data, f)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; remove it to go on without a check of the secrets", f.path, err)
	}
	return f, nil
}

func noFingerprints() *fingerprints {
	return &fingerprints{Salt: rand.Text(), Prints: map[string]fingerprint{}, sums: map[string]string{}}
}

func (f *fingerprints) sum(secret string) string {
	if f.sums[secret] == "" {
		key, _ := pbkdf2.Key(sha256.New, secret, []byte(f.Salt), fingerprintRounds, fingerprintBytes) // the sizes are valid
		f.sums[secret] = hex.EncodeToString(key)
	}
	return f.sums[secret]
}

// differs reports whether the run is known to have had another value under a name.
func (f *fingerprints) differs(name, secret string) bool {
	known, ok := f.Prints[name]
	return ok && known.Sum != f.sum(secret)
}

// confirms reports whether the run is known to have had this value under a name, at an event.
func (f *fingerprints) confirms(name, secret string, seq int) bool {
	known, ok := f.Prints[name]
	return ok && seq >= known.Since && known.Sum == f.sum(secret)
}

// keep notes the value that a name has from an event on.
func (f *fingerprints) keep(name, secret string, seq int) error {
	if f.confirms(name, secret, seq) {
		return nil
	} else if _, replaced := f.Prints[name]; !replaced {
		seq = 0
	}
	f.Prints[name] = fingerprint{f.sum(secret), seq}
	return atomicfile.Replace(f.path, 0o600, func(w io.Writer) error { return json.NewEncoder(w).Encode(f) })
}
