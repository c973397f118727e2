package coreutils

import (
	"bufio"
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/lab/kernel"
)

var curlProgram = program{
	Path: "curl", Flags: "f,fail s,silent S,show-error L,location o,output= m,max-time= connect-timeout=", UsageStatus: 2, Run: curl,
}

func curl(p *proc, o options) int {
	fail := func(status int, message string) int {
		if o.Has("s") && !o.Has("S") {
			return status
		}
		return p.Failf(status, "(%d) %s", status, message)
	}
	url, _ := o.Verb("")
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	request, err := http.NewRequestWithContext(p.Ctx, http.MethodGet, url, http.NoBody)
	if err != nil || request.Host == "" {
		return fail(3, "URL using bad/illegal format or missing URL")
	}
	if request.URL.Scheme != "http" {
		return fail(1, `Protocol "`+request.URL.Scheme+`" not supported or disabled in libcurl`)
	}
	host, port := request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")
	number, _ := strconv.Atoi(port)
	conn, err := p.Dial(host, number)
	if errors.Is(err, kernel.ErrUnknownHost) {
		return fail(6, "Could not resolve host: "+host)
	} else if err != nil {
		return fail(7, "Failed to connect to "+host+" port "+port+": Couldn't connect to server")
	}
	defer func() { _ = conn.Close() }()
	go func() { _ = request.Write(conn) }() // a failure shows in the reply
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return fail(52, "Empty reply from server")
	}
	defer func() { _ = response.Body.Close() }()
	if o.Has("f") && response.StatusCode >= http.StatusBadRequest {
		return fail(22, "The requested URL returned error: "+strconv.Itoa(response.StatusCode))
	}
	body, err := kernel.ReadAll(response.Body)
	if !o.Has("o") {
		p.Print(body)
	} else if err == nil {
		err = p.WriteFile(o.Value("o", ""), body, 0o666)
	}
	if err != nil {
		return fail(23, "Failure writing output to destination")
	}
	return 0
}
