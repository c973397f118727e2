package basic_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/broken":
		http.Error(w, "no backend", http.StatusServiceUnavailable)
	case "/moved":
		http.Redirect(w, r, "/", http.StatusFound)
	case "/echo":
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s|%s|%s|%s", r.Method, r.Header.Get("X-Note"), r.Header.Get("Content-Type"), body)
	case "/token":
		fmt.Fprint(w, newSecret)
	case "/hang":
		<-r.Context().Done()
	default:
		fmt.Fprint(w, "all is well\n")
	}
}

// networkCases starts its servers on listeners from listen, which the host must be able to reach.
func networkCases(t *testing.T, listen func(testing.TB) net.Listener) []scenario {
	serve := func(start func(*httptest.Server)) *httptest.Server {
		server := &httptest.Server{
			Listener: listen(t),
			Config:   &http.Server{Handler: http.HandlerFunc(site), ErrorLog: log.New(io.Discard, "", 0)},
		}
		start(server)
		t.Cleanup(server.Close)
		return server
	}
	plain, secure := serve((*httptest.Server).Start), serve((*httptest.Server).StartTLS)
	ca := map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))}
	open := plain.Listener.Addr().(*net.TCPAddr)
	const closed = "127.0.0.1:1"

	request := func(url, args string) string { return block("step", "http", fmt.Sprintf("url = %q; %s", url, args)) }
	check := func(url, args string) string { return block("check", "http", fmt.Sprintf("url = %q; %s", url, args)) }
	return []scenario{
		{name: "an open port", runbook: block("step", "tcp", fmt.Sprintf("host = %q; port = %d", open.IP, open.Port)), want: ok},
		{name: "a port alone", runbook: block("check", "tcp", fmt.Sprintf("port = %d; condition = self.open", open.Port)), want: ok},
		{name: "a closed port", runbook: block("step", "tcp", `host = "127.0.0.1"; port = 1`), want: failed, says: []string{"connection refused"}},

		{name: "outputs", runbook: check(plain.URL, `condition = self.status_code == 200 && self.body == "all is well\n"`), want: ok},
		{name: "HEAD", runbook: check(plain.URL, `method = "HEAD"; condition = self.status_code == 200 && self.body == ""`), want: ok},
		{name: "text that is there", runbook: request(plain.URL, `contains = "is well"`), want: ok},
		{name: "text that is not", runbook: request(plain.URL, `contains = "ready"`), want: failed, says: []string{"all is well"}},
		{name: "an error", runbook: request(plain.URL+"/broken", ""), want: failed, says: []string{"answered 503", "no backend"}},
		{name: "an expected error", runbook: request(plain.URL+"/broken", "ok_codes = [401, 503]"), want: ok},
		{name: "a redirect", runbook: request(plain.URL+"/moved", ""), want: failed, says: []string{"answered 302"}},
		{name: "a followed redirect", runbook: request(plain.URL+"/moved", `follow_redirects = true; contains = "well"`), want: ok},
		{
			name: "a request arrives as written", want: ok,
			runbook: check(plain.URL+"/echo", `method = "POST"; headers = { X-Note = "a \"b\" \\ $c" }; body = "@x\r\n\t'é\\"; `+
				`condition = self.body == "POST|a \"b\" \\ $c||@x\r\n\t'é\\"`),
		},
		{name: "nobody listens", runbook: request("http://"+closed, ""), want: failed, says: []string{"no answer from"}},
		{name: "nobody answers", runbook: request(plain.URL+"/hang", `within = "100ms"`), want: failed, says: []string{"no answer from"}},
		{name: "a secret body", runbook: request(plain.URL+"/token", "sensitive = true; ok_codes = [204]"), want: failed, hides: []string{newSecret}},
		{name: "an unknown authority", runbook: request(secure.URL, ""), want: failed, says: []string{"certificate"}},
		{name: "a given authority", files: ca, runbook: request(secure.URL, `ca = "ca.pem"`), want: ok},
		{name: "a missing authority", runbook: request(secure.URL, `ca = "ca.pem"`), want: failed, says: []string{"holds no PEM certificate"}},
		{name: "any authority", runbook: request(secure.URL, "insecure = true"), want: ok},
	}
}
