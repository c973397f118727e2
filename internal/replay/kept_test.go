package replay_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/belaytest"
	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/export"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
	"github.com/belay-run/belay/internal/launch"
	"github.com/belay-run/belay/internal/replay"
	"github.com/belay-run/belay/internal/secret"
	"github.com/belay-run/belay/steps"
)

var record = flag.Bool("record", false, "record the example's incident, and a journal of the present format if there is none")

const example = "../../examples/postmortem/"

// TestEveryFormatStillReplays opens what each released format stored. Those files are never made again.
func TestEveryFormatStillReplays(t *testing.T) {
	for format := 1; format <= journal.Format; format++ {
		store := journal.NewStore(fmt.Sprint("testdata/format-", format))
		runs, err := store.List()
		if err != nil || len(runs) == 0 {
			t.Fatalf("format %d has no journal in testdata: %v", format, err)
		}
		for _, run := range runs {
			recording, err := replay.Load(store.Record(run.ID))
			if err != nil {
				t.Fatal(err)
			}
			text, err := os.ReadFile(store.Path(run.ID))
			if lines := bytes.Count(text, []byte("\n")); err != nil || len(recording.Events) != lines {
				t.Errorf("%s: %d of %d events were understood: %v", run.ID, len(recording.Events), lines, err)
			}
			env := launch.Env{Store: store, Version: "later", Kinds: steps.Kinds(), Secrets: new(secret.Set)}
			verdict, err := env.Replay(t.Context(), recording, launch.Sources{})
			if err != nil || !verdict.Matches || len(verdict.Recalled[replay.OtherVersion]) == 0 {
				t.Errorf("%s: %+v, %v", run.ID, verdict, err)
			}
		}
	}
}

// everyConstruct leaves nearly every sort of event when it fails, is resumed and is rolled back.
const everyConstruct = `
description = "Every construct"
variable "token" { sensitive = true }
guard "command" { run = "true" }
check "swap_off" "swap" {
  on       = "web"
  severity = "info"
}
step "command" "who" {
  on_any    = "web"
  run       = "echo ${env("GREETING", "hello")}"
  read_only = true
}
group "roll" {
  on     = "web"
  batch  = 1
  danger = "the host is out of service"
  step "file" "token" {
    path    = "/token"
    content = "token=${var.token}\n"
  }
  step "file" "motd" {
    for_each = ["motd", "issue"]
    path     = "/etc/${each.key}"
    content  = "${step.who.stdout}\n"
    confirm  = true
  }
  step "command" "back" {
    run = "echo back"
    before "command" {
      run  = "test ${host.name} = a -o -e /ready"
      wait = "1s"
    }
  }
}
output "greeting" { value = step.who.stdout }
`

func TestRecord(t *testing.T) {
	if !*record {
		t.Skip("it writes to the source tree; give -record")
	}
	recordIncident(t)
	kept := journal.NewStore(fmt.Sprint("testdata/format-", journal.Format))
	if runs, _ := kept.List(); len(runs) > 0 {
		return
	}
	site, cluster := labsite.New(t, web("a"), web("b"))
	site.Plan(everyConstruct, "token=hunter2")
	run := site.Run(everyConstruct, "token=hunter2").Failed()
	must(t, cluster.Host("b").Do("touch /ready"))
	site.Resume(run, "token=hunter2").Done()
	site.Rollback(run, "token=hunter2")
	move(t, site, cluster, kept)
}

func recordIncident(t *testing.T) {
	options := lab.Options{RKE2: []lab.RKE2Spec{{}}}
	for _, name := range []string{"server-1", "server-2", "server-3"} {
		options.Hosts = append(options.Hosts, lab.HostSpec{Name: name, Groups: []string{"servers"}})
	}
	site, cluster := labsite.Start(t, options)
	must(t, cluster.Host("server-3").Do("systemctl stop rke2-server && rke2-killall.sh"))
	text, err := os.ReadFile(example + "restart.hcl")
	must(t, err)
	run := site.Run(site.Write("restart.hcl", string(text)), "server=server-2").Done()
	store := journal.NewStore(t.TempDir())
	move(t, site, cluster, store)
	var packed bytes.Buffer
	must(t, export.Write(&packed, store, run.ID, "example"))
	must(t, os.WriteFile(example+"incident.tar.gz", packed.Bytes(), 0o644))
}

// move copies a site's journals to a store, with the folders of a workstation for the test's own.
func move(t *testing.T, site *belaytest.Site, cluster *lab.Cluster, to journal.Store) {
	runs, err := site.Store().List()
	must(t, err)
	folders := strings.NewReplacer(site.Dir, "/home/ops/runbooks", filepath.Dir(cluster.Inventory()), "/home/ops/site")
	for _, run := range runs {
		text, err := os.ReadFile(site.Store().Path(run.ID))
		must(t, errors.Join(err, os.MkdirAll(to.Dir(run.ID), 0o755)))
		must(t, os.WriteFile(to.Path(run.ID), []byte(folders.Replace(string(text))), 0o644))
	}
}
