package kube

import (
	"strings"
	"testing"
)

func TestOptionsReplaceThoseThatTheyContradict(t *testing.T) {
	for _, c := range []struct{ have, wanted, want string }{
		{"", "hard", "hard"},
		{"soft noatime", "hard", "noatime hard"},
		{"vers=3,nolock tcp", "nfsvers=4.1 lock", "tcp nfsvers=4.1 lock"},
		{"v4.0 udp", "vers=4.2 proto=tcp", "vers=4.2 proto=tcp"},
		{"vers=4.1,hard", "nfsvers=4.1", "vers=4.1,hard"},
		{"hard soft", "hard", "hard"},
		{"timeo=10 retrans=2", "timeo=600", "retrans=2 timeo=600"},
	} {
		if got := strings.Join(withOptions(strings.Fields(c.have), strings.Fields(c.wanted)), " "); got != c.want {
			t.Errorf("%q with %q is %q, want %q", c.have, c.wanted, got, c.want)
		}
	}
}

func TestOnlyTheOptionsOfOneFstabLineChange(t *testing.T) {
	const others = "#nas:/a /mnt/my\\040data nfs soft 0 0\nnas:/b /mnt/b nfs soft 0 0\n/dev/sdb /srv ext4 soft 0 0\n"
	got, found := fstabWith(others+"nas:/a\t/mnt/my\\040data/  nfs4  soft,_netdev\t0 0", "/mnt/my data", []string{"hard"})
	if want := others + "nas:/a\t/mnt/my\\040data/  nfs4  _netdev,hard\t0 0"; got != want || !found {
		t.Errorf("got %q, %v; want %q", got, found, want)
	}
	if got, found := fstabWith(others, "/srv", []string{"hard"}); got != others || found {
		t.Errorf("a mount that is not NFS was taken for one: %q", got)
	}
}

func TestOptionsGoIntoTheGlobalSectionOfNFSMountConf(t *testing.T) {
	const global, server = "[ NFSMount_Global_Options ]\n", "[ Server \"nas\" ]\nNfsvers=3\n"
	wanted := []string{"nfsvers=4.1", "nolock"}
	for before, want := range map[string]string{
		"":                              global + "nfsvers=4.1\nnolock=True\n",
		strings.TrimSpace(server):       server + global + "nfsvers=4.1\nnolock=True\n",
		global + "Lock=True\n" + server: global + "nfsvers=4.1\nnolock=True\n# Lock=True\n" + server,
		global + "Nfsvers = 4.1 # for the NAS\nLock=False": global + "Nfsvers = 4.1 # for the NAS\nLock=False",
	} {
		if got := nfsmountWith(before, wanted); got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		} else if again := nfsmountWith(got, wanted); again != got {
			t.Errorf("%q changed again, to %q", got, again)
		}
	}
}
