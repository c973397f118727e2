package shell

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay-run/belay/internal/lab/kernel"
	"github.com/belay-run/belay/internal/lab/vfs"
)

// redirect applies redirections until one fails, and returns what they replaced.
func (s *shell) redirect(redirects []*syntax.Redirect) (former map[int]*kernel.Stream, ok bool) {
	former = map[int]*kernel.Stream{}
	for _, r := range redirects {
		stream, err := s.open(r)
		if err != nil {
			s.status = s.failf(2, "%v", err)
			return former, false
		}
		fd := 1
		if r.N != nil {
			fd, _ = strconv.Atoi(r.N.Value)
		} else if strings.HasPrefix(r.Op.String(), "<") {
			fd = 0
		}
		replaced := s.p.Redirect(fd, stream)
		if _, seen := former[fd]; seen {
			replaced.Release()
		} else {
			former[fd] = replaced
		}
	}
	return former, s.running()
}

func (s *shell) restore(former map[int]*kernel.Stream) {
	for fd, stream := range former {
		s.p.Redirect(fd, stream).Release()
	}
}

func (s *shell) open(r *syntax.Redirect) (*kernel.Stream, error) {
	if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc {
		return kernel.NewStream(strings.NewReader(s.document(r)), nil), nil
	}
	name := s.word(expand.Literal, r.Word)
	flag := os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	switch r.Op {
	case syntax.DplIn, syntax.DplOut:
		if name == "-" {
			return nil, nil
		}
		if fd, err := strconv.Atoi(name); err == nil && s.p.Stream(fd) != nil {
			return s.p.Stream(fd).Hold(), nil
		}
		return nil, fmt.Errorf("%s: %w", name, vfs.EBADF)
	case syntax.RdrIn:
		stream, err := s.p.OpenStream(name, os.O_RDONLY)
		if err != nil {
			return nil, fmt.Errorf("cannot open %s: %s", name, reason(err))
		}
		return stream, nil
	case syntax.RdrInOut:
		flag = os.O_RDWR | os.O_CREATE
	case syntax.AppOut:
		flag = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	case syntax.RdrOut:
		if info, _ := s.p.Stat(name); s.options['C'] && info.Type != vfs.CharDevice {
			flag |= os.O_EXCL
		}
	}
	stream, err := s.p.OpenStream(name, flag)
	if errors.Is(err, vfs.ENOENT) {
		err = vfs.Errno("Directory nonexistent")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot create %s: %w", name, err)
	}
	return stream, nil
}

var indentation = regexp.MustCompile(`\n\t+`)

func (s *shell) document(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	body := &syntax.Word{}
	for i, part := range r.Hdoc.Parts {
		if lit, ok := part.(*syntax.Lit); ok && r.Op == syntax.DashHdoc {
			value := indentation.ReplaceAllString(lit.Value, "\n")
			if i == 0 {
				value = strings.TrimLeft(value, "\t")
			}
			part = &syntax.Lit{Value: value}
		}
		body.Parts = append(body.Parts, part)
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return body.Lit()
	}
	return s.word(expand.Document, body)
}
