package rke2

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
	"github.com/belay-run/belay/steps/internal/rke2"
	"github.com/belay-run/belay/steps/internal/valid"
)

// joinFile holds all that belay sets on a node. Other files are left as they are.
const joinFile = rke2.DropIns + "/99-belay-join.yaml"

// settings is the content of a node's joinFile. It holds secrets.
type settings map[string][]string

// settingsFor returns what the node's joinFile has, what it needs from source, if that is not nil,
// and what the step was given. omitted is as for [settings.inherit].
func settingsFor(self, source *machine, given map[string]string) (s settings, omitted []string) {
	s = settings{}
	for _, file := range self.Files {
		if file.Path == joinFile {
			maps.Copy(s, file.Settings)
		}
	}
	if source != nil {
		omitted = s.inherit(self, source)
	}
	for key, value := range given {
		s[key] = []string{value}
	}
	return s, slices.DeleteFunc(omitted, func(key string) bool { return given[key] != "" })
}

// secret sets a token, and unsets the file that RKE2 would read in its place.
func (s settings) secret(self *machine, key, token string) {
	if s[key] = []string{token}; self.Get(key+"-file") != "" {
		s[key+"-file"] = []string{""}
	}
}

func (s settings) keys() []string { return slices.Sorted(maps.Keys(s)) }

// refuseClashes refuses if the settings would not take effect, or would keep the node from starting.
func (s settings) refuseClashes(report *step.Report, self *machine) {
	for _, key := range s.keys() {
		if later := self.Overrides(joinFile, key); later != "" && !slices.Equal(self.Settings[key], s[key]) {
			report.Refuse(fmt.Sprintf("%s on %s sets %s, and is read after %s", later, self.name, key, joinFile), "Take it out of that file.")
		}
	}
	labels := strings.Join(slices.Concat(self.Settings["node-label"], s["node-label"]), ",")
	for label := range strings.SplitSeq(labels, ",") {
		if strings.HasPrefix(label, "node-role.kubernetes.io/") {
			report.Refuse(fmt.Sprintf("node-label on %s has %s, with which the kubelet does not start", self.name, label),
				"Take it out of the node's settings, and give it in the labels of rke2_join, which sets them through the API.")
		}
	}
}

// write stores the settings on the host of w.
func (s settings) write(ctx context.Context, w step.Writer) error {
	text, err := rke2.Render(s)
	if err != nil {
		return err
	}
	host := w.Host().Name
	if _, err := must.Ensure(ctx, w, "make the folder for settings on "+host, step.Exec("mkdir", "-p", rke2.DropIns)); err != nil {
		return err
	}
	return w.WriteFile(ctx, "write the settings of "+host, step.FileWrite{
		Path: joinFile, Content: append([]byte("# Written by belay.\n"), text...), Mode: new(uint32(0o600)), Secret: true,
	})
}

// checkSettings is for Validate.
func checkSettings(given map[string]string) (found valid.Mistakes) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if slices.Contains([]string{"server", "token", "token-file", "node-name", "with-node-id", "data-dir"}, key) || strings.HasSuffix(key, "+") {
			found.Add("settings",
				"%q cannot be set here. belay sets server and token itself, and the node's name and data-dir must be in its config.yaml beforehand.", key)
		}
	}
	return found
}

func supervisorURL(address string) string { return "https://" + net.JoinHostPort(address, "9345") }

// chooseURL returns the first of urls at which self finds the cluster whose CA is ca.
func chooseURL(ctx context.Context, report *step.Report, self *machine, ca string, urls ...string) (string, error) {
	var tried []string
	urls = slices.Compact(slices.DeleteFunc(urls, func(url string) bool { return !strings.HasPrefix(url, "https://") }))
	for _, url := range urls {
		// The answer is compared with the CA, and that is all the trust that is put in it.
		result, err := self.r.Query(ctx, step.Sh(`no_proxy='*' curl -fsSk -m 5 "$1/cacerts"`, strings.TrimSuffix(url, "/")))
		switch {
		case err != nil:
			return "", err
		case result.ExitCode == 127:
			report.Warn("%s has no curl, so belay cannot try whether it reaches the cluster", self.name)
			return urls[len(urls)-1], nil
		case result.ExitCode == 0 && result.Text() == ca:
			return url, nil
		}
		tried = append(tried, url+": "+cmp.Or(strings.TrimSpace(string(result.Stderr)), "another cluster answers there"))
	}
	report.Refusals = append(report.Refusals, step.Problem{
		Reason: self.name + " does not reach the cluster's supervisor", Output: strings.Join(tried, "\n"),
		Fix: "Nodes need TCP ports 9345 and 6443 of the servers. To join through another address, give server_url.",
	})
	return "", nil
}
