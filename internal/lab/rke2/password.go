package rke2

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/crypto/scrypt"

	"github.com/belay-run/belay/internal/lab/kube"
)

const (
	passwordFile = "/etc/rancher/node/password"
	secretSuffix = ".node-password.rke2"
	system       = "kube-system"
)

// A hash takes a tenth of a second, and every cluster in a process has much the same passwords.
var (
	hashes    sync.Map // by salt and password
	passwords sync.Map // by hash
)

func hashPassword(password string, salt []byte) string {
	hash, _ := hashes.LoadOrStore([2]string{string(salt), password}, sync.OnceValue(func() string {
		key := sure(scrypt.Key([]byte(password), salt, 1<<15, 8, 1, 64))
		hash := fmt.Sprintf("$1:%x:15:8:1:%s", salt, base64.RawStdEncoding.EncodeToString(key))
		passwords.Store(hash, password)
		return hash
	}))
	return hash.(func() string)()
}

func verifyPassword(password, hash string) bool {
	if known, ok := passwords.Load(hash); ok {
		return known == password
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(hash, "$1:"), ":")
	salt, err := hex.DecodeString(text)
	return err == nil && hashPassword(password, salt) == hash
}

// password reads the node's password, which it makes if there is none.
func (n *node) password() string {
	if !n.files.Exists(passwordFile) {
		n.files.Put(passwordFile, fmt.Sprintf("%x\n", n.random("password")[:16]), 0o600)
	}
	return strings.TrimSpace(n.files.Text(passwordFile))
}

// admit checks a node's password against its secret, which it makes on first contact.
func (d *datastore) admit(name, password string) bool {
	if secret := d.kube.Get(kube.Secrets, system, name+secretSuffix); secret != nil {
		hash, err := base64.StdEncoding.DecodeString(secret.Text("data", "hash"))
		return err == nil && verifyPassword(password, string(hash))
	}
	secret := object("v1", "Secret", system, name+secretSuffix)
	secret.Set(true, "immutable")
	secret.Set(pick(sweepsOrphans(d.version), "rke2.cattle.io/node-password", "Opaque"), "type")
	secret.Set(base64.StdEncoding.EncodeToString([]byte(hashPassword(password, seed(password)[:8]))), "data", "hash")
	d.put(secret)
	return true
}
