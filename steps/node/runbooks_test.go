package node_test

import (
	"context"
	"testing"

	"github.com/belay-run/belay/internal/belaytest/labsite"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/lab"
)

func TestRebootsStopAtTheFirstHostWhereSwapReturns(t *testing.T) {
	t.Parallel()
	file := []lab.SwapSource{lab.SwapFile}
	s, c := labsite.New(t, lab.HostSpec{Name: "a", Swap: file}, lab.HostSpec{Name: "b", Swap: file}, lab.HostSpec{Name: "c", Swap: file})
	do(t, c.Host("b"), `mkdir -p /opt; echo 'swapon /swap.img' >/opt/up; printf '#!/bin/sh\nsh /opt/up\n' >/etc/rc.local; chmod +x /etc/rc.local`)
	s.Run("disable-swap", "hosts=a,b,c", "reboot=true").Failed("Swap came back with the reboot.").
		Steps("swap a changed", "swap b changed", "swap c changed", "prove a changed", "prove b failed")
}

func TestFixDNSRebootsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	s, m := newLab(t, brokenDNS(lab.NetplanDHCP, false))
	s.Run("fix-dns", "nameservers="+lab.GoodDNS).Rejected("hosts")
	s.Run("fix-dns", "hosts=a", "nameservers="+lab.GoodDNS).Steps("resolvers a changed", "prove skipped")
	s.Run("fix-dns", "hosts=a", "nameservers="+lab.GoodDNS, "probe=mirror", "reboot=true").Steps("resolvers a ok", "prove a changed")
	requireServers(t, m, "after the reboot", lab.GoodDNS)
}

func TestAnInterruptionAtAnyWriteEndsTheSame(t *testing.T) {
	t.Parallel()
	swap := lab.HostSpec{Swap: []lab.SwapSource{lab.SwapPartition, lab.SwapUnit}}
	working := brokenDNS(lab.Networkd, false)
	working.Nameservers = []string{lab.GoodDNS}
	for name, test := range map[string]struct {
		spec    lab.HostSpec
		runbook string
	}{
		"swap":           {swap, swapStep},
		"cloud-init":     {brokenDNS(lab.CloudInit, false), dnsStep(lab.GoodDNS, probeMirror)},
		"NetworkManager": {brokenDNS(lab.NetworkManager, false), dnsStep(lab.GoodDNS, probeMirror)},
		"putting back":   {working, dnsStep(lab.WrongDNS, probeMirror)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, whole := newLab(t, test.spec)
			want := s.Run(test.runbook)
			writes := 0
			for _, e := range want.Events {
				if _, ok := e.Body.(*journal.WriteStarted); !ok {
					continue
				}
				writes++
				s, m := newLab(t, test.spec)
				ctx, interrupt := context.WithCancel(t.Context())
				left := writes
				s.Context, s.Observe = ctx, func(e journal.Event) {
					if _, ok := e.Body.(*journal.WriteStarted); ok {
						if left--; left == 0 {
							interrupt()
						}
					}
				}
				first := s.Run(test.runbook).Is(journal.RunInterrupted)
				interrupt()
				s.Context, s.Observe = nil, nil
				s.Resume(first).Is(want.Status)
				requireSettings(t, m, settings(whole))
				requireServers(t, m, "after the resume", whole.Nameservers()...)
				requireSwap(t, m, "after the resume")
			}
			if writes < 2 {
				t.Errorf("only %d writes were interrupted", writes)
			}
		})
	}
}
