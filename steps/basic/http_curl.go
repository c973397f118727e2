package basic

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// curlScript gives curl its options ($1) and the certificates to trust ($2) through pipes, so
// that no secret is in its arguments and no file is written.
const curlScript = `command -v curl >/dev/null || exit 127
printf '%s\n' "$2" | { printf %s "$1" | curl -q --config -; } 3<&0`

// curl makes a request with the host's curl.
func curl(ctx context.Context, r step.Reader, request step.HTTPRequest) (step.HTTPResponse, error) {
	const badOptions, notFound = 2, 127
	c := step.Sh(curlScript, curlConfig(request), request.CA)
	c.Secret = request.Secret
	result, err := r.Query(ctx, c)
	switch {
	case err != nil:
		return step.HTTPResponse{}, err
	case result.ExitCode == notFound:
		return step.HTTPResponse{}, fmt.Errorf("%w, and the host has no curl", step.ErrNoTunnel)
	case result.ExitCode == badOptions:
		return step.HTTPResponse{}, result.Err("curl")
	case result.ExitCode != 0:
		failure, _, _ := strings.Cut(string(result.Stderr), "\n")
		return step.HTTPResponse{Failure: failure}, nil
	}
	end := bytes.LastIndexByte(result.Stdout, '\n')
	status, err := strconv.Atoi(string(result.Stdout[end+1:]))
	if err != nil || end < 0 {
		return step.HTTPResponse{}, &step.Problem{Reason: "curl printed no status", Output: string(result.Stderr)}
	}
	return step.HTTPResponse{Status: status, Body: result.Stdout[:end]}, nil
}

var curlEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

func curlConfig(request step.HTTPRequest) string {
	lines := []string{"silent", "show-error", "globoff"}
	set := func(option, value string) { lines = append(lines, option+` = "`+curlEscapes.Replace(value)+`"`) }
	set("url", request.URL)
	set("noproxy", "*")
	set("max-time", strconv.FormatFloat(request.Timeout.Seconds(), 'f', 3, 64))
	set("write-out", "\n%{http_code}")
	switch request.Method {
	case "HEAD":
		lines = append(lines, "head")
		set("output", "/dev/null")
	case "POST": // data-raw implies it, and naming it would make curl keep it across redirects
	default:
		set("request", request.Method)
	}
	if len(request.Body) > 0 || request.Method == "POST" {
		set("data-raw", string(request.Body))
		set("header", "Content-Type:") // only curl's own guess is dropped
	}
	for _, name := range slices.Sorted(maps.Keys(request.Headers)) {
		set("header", name+": "+request.Headers[name])
	}
	if request.CA != "" {
		set("cacert", "/dev/fd/3")
	}
	if request.Insecure {
		lines = append(lines, "insecure")
	}
	if request.Follow {
		lines = append(lines, "location")
	}
	return strings.Join(lines, "\n") + "\n"
}
