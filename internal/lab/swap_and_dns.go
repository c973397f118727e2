package lab

import "context"

func swapAndDNS() Scenario {
	return Scenario{
		Name:  "swap-and-dns",
		Hosts: []HostSpec{{Name: "server-1", Groups: []string{"servers"}}, {Name: "agent-1", Groups: []string{"agents"}}},
		Break: func(*Cluster) error { return nil },
		Judge: func(context.Context, *Cluster) ([]Verdict, error) { return nil, nil },
	}
}
