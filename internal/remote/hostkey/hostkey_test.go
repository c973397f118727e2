package hostkey_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/remote/ask"
	"github.com/belay-run/belay/internal/remote/hostkey"
	"github.com/belay-run/belay/internal/remote/sshconfig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func seeded(seed byte) ssh.Signer {
	return must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(append(make([]byte, 31), seed))))
}

var (
	key, other, authority = seeded(1).PublicKey(), seeded(2).PublicKey(), seeded(3)
	otherType             = must(ssh.NewPublicKey(&must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).PublicKey))
)

func line(hosts string, k ssh.PublicKey) string {
	return hosts + " " + string(ssh.MarshalAuthorizedKey(k))
}

func certificate(principal string, kind uint32, until uint64) ssh.PublicKey {
	c := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: until}
	return must(c, c.SignCert(rand.Reader, authority))
}

func setUp(t *testing.T, knownHosts string, port int, p ask.Prompter) (*hostkey.Verifier, *sshconfig.Config) {
	file := filepath.Join(t.TempDir(), "known_hosts")
	if err := os.WriteFile(file, []byte(knownHosts), 0o600); err != nil {
		t.Fatal(err)
	}
	return &hostkey.Verifier{Operator: ask.New(p, nil), Notice: func(_, _ string) {}},
		&sshconfig.Config{Name: "a", HostName: "Node.example", Port: port, UserKnownHosts: []string{file, file + "2"}}
}

func TestVerify(t *testing.T) {
	const node, changed, unknown = "node.example", "has changed", "--accept-new"
	ca := line("@cert-authority *.example", authority.PublicKey())
	valid := certificate(node, ssh.HostCert, ssh.CertTimeInfinity)
	for name, test := range map[string]struct {
		knownHosts string
		port       int
		shown      ssh.PublicKey
		refusal    string
	}{
		"plain":                        {line("x,"+node, key), 22, key, ""},
		"hashed":                       {line(knownhosts.HashHostname(node), key), 22, key, ""},
		"hashed, another host":         {line(knownhosts.HashHostname("x"), key), 22, key, unknown},
		"pattern":                      {line("n?de.*", key), 22, key, ""},
		"negated":                      {line("*,!"+node, key), 22, key, unknown},
		"one of several":               {line(node, other) + line(node, key), 22, key, ""},
		"among rubbish":                {"@\n# x\nx ssh-ed25519 !!\n" + node + " ssh-rsa AAAA\r\n" + line(node, key), 22, key, ""},
		"commented out":                {line("#x,"+node, key), 22, key, unknown},
		"port":                         {line("["+node+"]:2222", key), 2222, key, ""},
		"another port":                 {line("["+node+"]:2222", key), 22, key, unknown},
		"vouched for without the port": {line(node, key), 2222, key, ""},
		"not accused without the port": {line(node, other), 2222, key, unknown},
		"changed on its port":          {line(node, key) + line("["+node+"]:2222", other), 2222, key, changed},
		"changed":                      {"\n" + line(node, other), 22, key, ssh.FingerprintSHA256(other)},
		"changed: the line":            {line(node, otherType) + line(node, other), 22, key, "known_hosts:2"},
		"changed: what was seen":       {line(node, other), 22, key, ssh.FingerprintSHA256(key)},
		"changed type":                 {line(node, otherType), 22, key, changed},
		"revoked":                      {line(node, key) + line("@revoked *", key), 22, key, "revoked"},
		"certified":                    {ca, 2222, valid, ""},
		"certified, known by its key":  {line(node, key), 22, valid, ""},
		"authority for other hosts":    {line("@cert-authority x", authority.PublicKey()), 22, valid, unknown},
		"authority as a host's key":    {ca, 22, authority.PublicKey(), unknown},
		"revoked authority":            {ca + line("@revoked *", authority.PublicKey()), 22, valid, "revoked"},
		"certified, revoked key":       {ca + line("@revoked *", key), 22, valid, "revoked"},
		"expired certificate":          {ca, 22, certificate(node, ssh.HostCert, 1), "expired"},
		"another host's certificate":   {ca, 22, certificate("x", ssh.HostCert, ssh.CertTimeInfinity), "not valid"},
		"a user's certificate":         {ca, 22, certificate(node, ssh.UserCert, ssh.CertTimeInfinity), "not valid"},
	} {
		t.Run(name, func(t *testing.T) {
			v, c := setUp(t, test.knownHosts, test.port, nil)
			v.AcceptNew = test.refusal != unknown && test.refusal != ""
			err := v.Verify(t.Context(), c, test.shown)
			problem, refused := errors.AsType[*step.Problem](err)
			if (err == nil) != (test.refusal == "") || err != nil && (!refused || !strings.Contains(fmt.Sprint(*problem), test.refusal)) {
				t.Errorf("got %#v, want a refusal with %q", problem, test.refusal)
			}
		})
	}
}

type answer bool

func (a answer) Confirm(context.Context, string) (bool, error) { return bool(a), nil }
func (answer) Secret(context.Context, string) (string, error)  { return "", errors.ErrUnsupported }

func TestNewKeyIsStoredOnlyWhenAccepted(t *testing.T) {
	for _, accepted := range []answer{true, false} {
		v, c := setUp(t, "# no newline", 2222, accepted)
		c.HashKnownHosts = true
		first := v.Verify(t.Context(), c, key)
		later := (&hostkey.Verifier{Operator: ask.New(nil, nil)}).Verify(t.Context(), c, key)
		stored := string(must(os.ReadFile(c.UserKnownHosts[0])))
		if (first == nil) != bool(accepted) || (later == nil) != bool(accepted) || strings.Contains(stored, "node") {
			t.Errorf("accepted %v: got %v, then %v, and stored %q", accepted, first, later, stored)
		}
	}
}

func TestKeyThatCannotBeStoredHoldsForTheRun(t *testing.T) {
	v, c := setUp(t, "", 22, answer(true))
	c.UserKnownHosts = []string{os.DevNull}
	if first, second := v.Verify(t.Context(), c, key), v.Verify(t.Context(), c, other); first != nil || second == nil {
		t.Errorf("got %v, and %v for another key", first, second)
	}
}

func TestUnreadableFileIsNotEmpty(t *testing.T) {
	v, c := setUp(t, "", 22, answer(true))
	c.GlobalKnownHosts = []string{t.TempDir()}
	if _, untrusted := errors.AsType[*hostkey.Error](v.Verify(t.Context(), c, key)); !untrusted {
		t.Error("the host was trusted")
	}
}

func TestAlgorithmsThatCanBeCheckedComeFirst(t *testing.T) {
	for knownHosts, want := range map[string]string{
		"":                               ssh.KeyAlgoED25519,
		line("node.example", otherType):  ssh.KeyAlgoECDSA256,
		line("@cert-authority *", other): "-cert-",
	} {
		v, c := setUp(t, knownHosts, 22, nil)
		c.HostKeys.Allowed = ssh.SupportedAlgorithms().HostKeys
		if got := must(v.Algorithms(c))[0]; got != want && (want != "-cert-" || !strings.Contains(got, want)) {
			t.Errorf("with %q: %s comes first, want %s", knownHosts, got, want)
		}
	}
}
