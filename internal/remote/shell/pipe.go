// Package shell talks to a POSIX sh through its standard streams: it sends requests, and tells
// the replies from whatever else is printed there.
package shell

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"
)

// ErrGone means that the process ended, or that the link to it was lost.
var ErrGone = errors.New("the connection was lost")

// lastWords is how long output is waited for after a process has exited. The end of its
// streams may never come, because its children share them.
const lastWords = time.Second

// Process is a running program, here or at the far end of an SSH channel.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr io.Reader
	// Exited is closed when the program has ended or can no longer be reached.
	Exited <-chan struct{}
	// Release lets go of the streams without signalling the program. It may block.
	Release func()
}

// Pipe is a [Process] whose reads and writes all return as soon as it is closed. Those of an SSH
// channel do not: on a silent link they wait until the whole connection is given up.
type Pipe struct {
	input  chan []byte // a nil chunk ends the input
	output chan chunk
	unread []byte

	done chan struct{}
	stop func()
}

type chunk struct {
	stderr bool
	data   []byte
}

// NewPipe takes charge of p.
func NewPipe(p Process) *Pipe {
	pipe := &Pipe{input: make(chan []byte, 16), output: make(chan chunk), done: make(chan struct{})}
	pipe.stop = sync.OnceFunc(func() {
		close(pipe.done)
		go p.Release()
	})

	var readers sync.WaitGroup
	readers.Go(func() { pipe.receive(p.Stdout, false) })
	readers.Go(func() { pipe.receive(p.Stderr, true) })
	go pipe.transmit(p.Stdin)
	go func() {
		readers.Wait()
		pipe.stop()
	}()
	go func() {
		<-p.Exited
		time.AfterFunc(lastWords, pipe.stop)
	}()
	return pipe
}

func (p *Pipe) receive(r io.Reader, stderr bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := r.Read(buffer)
		if n > 0 {
			select {
			case p.output <- chunk{stderr, bytes.Clone(buffer[:n])}:
			case <-p.done:
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// transmit drops what it cannot write. That the process is gone shows on the reading side,
// after whatever it had to say about it.
func (p *Pipe) transmit(w io.WriteCloser) {
	for {
		select {
		case data := <-p.input:
			if data == nil {
				_ = w.Close()
				return
			}
			_, _ = w.Write(data)
		case <-p.done:
			return
		}
	}
}

// Write queues data for the process's input.
func (p *Pipe) Write(data []byte) (int, error) {
	if err := p.queue(append([]byte{}, data...)); err != nil {
		return 0, err
	}
	return len(data), nil
}

// CloseWrite ends the process's input.
func (p *Pipe) CloseWrite() error { return p.queue(nil) }

func (p *Pipe) queue(data []byte) error {
	select {
	case p.input <- data:
		return nil
	case <-p.done:
		return ErrGone
	}
}

// Read reads the standard output, and discards the standard error on the way.
func (p *Pipe) Read(buffer []byte) (int, error) {
	for len(p.unread) == 0 {
		select {
		case c := <-p.output:
			if !c.stderr {
				p.unread = c.data
			}
		case <-p.done:
			return 0, ErrGone
		}
	}
	n := copy(buffer, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Close lets go of the process, which sees the end of its input. It never blocks or fails.
func (p *Pipe) Close() error {
	p.stop()
	return nil
}

// Done is closed when the pipe is of no more use.
func (p *Pipe) Done() <-chan struct{} { return p.done }

// Gone reports whether Done is closed.
func (p *Pipe) Gone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
