package door

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/remote"
	"github.com/belay-run/belay/internal/secret"
)

// Connect implements [step.Reader].
func (d *Door) Connect(ctx context.Context, address string, within time.Duration) (step.Connection, error) {
	return exchange(d, journal.OpConnect, address, func() (connection step.Connection, err error) {
		connection.Failure, err = d.fromHost(ctx, within, func(ctx context.Context, dial dialer) error {
			conn, err := dial(ctx, "tcp", address)
			if connection.Open = err == nil; connection.Open {
				_ = conn.Close() // the other side may have been quicker
			}
			return err
		})
		return connection, err
	})
}

// HTTP implements [step.Reader].
func (d *Door) HTTP(ctx context.Context, req step.HTTPRequest) (step.HTTPResponse, error) {
	asked := req
	if req.Secret {
		asked = step.HTTPRequest{Method: req.Method, URL: secret.Mask, Secret: true}
	}
	call := begin(d, journal.OpHTTP, asked)
	response, err := perform(d, call, func() (step.HTTPResponse, error) { return d.http(ctx, req) })
	recorded := response
	if call.Withheld = req.Secret; req.Secret {
		recorded.Body = withhold(response.Body)
	}
	finish(d, call, recorded, err)
	return response, err
}

func (d *Door) http(ctx context.Context, req step.HTTPRequest) (step.HTTPResponse, error) {
	var response step.HTTPResponse
	request, err := http.NewRequest(req.Method, req.URL, bytes.NewReader(req.Body))
	if err != nil {
		return response, err
	}
	for name, value := range req.Headers {
		if request.Header.Set(name, value); strings.EqualFold(name, "Host") {
			request.Host = value
		}
	}
	trust := &tls.Config{InsecureSkipVerify: req.Insecure}
	if req.CA != "" {
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM([]byte(req.CA)) {
			return response, errors.New("the certificate authority holds no PEM certificate")
		}
	}
	failure, err := d.fromHost(ctx, req.Timeout, func(ctx context.Context, dial dialer) error {
		client := http.Client{Transport: &http.Transport{DialContext: dial, TLSClientConfig: trust, DisableKeepAlives: true}}
		if !req.Follow {
			client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		}
		reply, err := client.Do(request.WithContext(ctx))
		if err != nil {
			return err
		}
		defer reply.Body.Close() //nolint:errcheck // it was only read
		response.Status = reply.StatusCode
		response.Body, err = io.ReadAll(io.LimitReader(reply.Body, step.MaxOutput+1))
		return err
	})
	if failure != "" || err != nil {
		return step.HTTPResponse{Failure: failure}, err
	}
	if response.Cut = len(response.Body) > step.MaxOutput; response.Cut {
		head, _ := d.world.Secrets.TrimCut(string(response.Body[:step.MaxOutput]), "")
		response.Body = step.Bytes(head)
	}
	return response, nil
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// fromHost runs try with a dialer on the host. It tells what the host found, a failure, from
// what kept belay from asking, an error.
func (d *Door) fromHost(ctx context.Context, within time.Duration, try func(context.Context, dialer) error) (failure string, err error) {
	machine, _, err := d.machine()
	if err != nil {
		return "", err
	}
	// Logging in comes first, so that its time is not taken for the target's silence.
	if err := d.ping(ctx); err != nil {
		return "", err
	}
	bounded := ctx
	if within > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, within)
		defer cancel()
	}
	var trouble atomic.Pointer[error]
	err = try(bounded, func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := machine.Dial(ctx, address)
		if _, tried := errors.AsType[*remote.DialError](err); err != nil && !tried && ctx.Err() == nil {
			trouble.Store(&err)
		}
		return conn, err
	})
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, which may hold a secret
	}
	switch {
	case err == nil:
		return "", nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case bounded.Err() != nil:
		return fmt.Sprintf("no answer within %s", within), nil
	case trouble.Load() != nil:
		return "", *trouble.Load()
	}
	return err.Error(), nil
}

// Ping returns nil if the door's host answers.
func (d *Door) Ping(ctx context.Context) error {
	_, err := exchange(d, journal.OpPing, step.None{}, func() (step.None, error) { return step.None{}, d.ping(ctx) })
	return err
}

func (d *Door) ping(ctx context.Context) error {
	machine, _, err := d.machine()
	if err != nil {
		return err
	}
	ask := func() (step.Result, error) {
		_, err := machine.Query(ctx, remote.Exec{Script: ":"})
		return step.Result{}, err
	}
	_, err = d.world.Shared.get(ctx, question{host: d.host, script: ":"}, step.Command{Shared: true}, ask)
	return err
}
