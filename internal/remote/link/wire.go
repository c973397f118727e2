package link

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// wire carries an SSH connection. It reads ahead, so that it notices a loss even while nobody is
// reading, and it can be cut at once, which a channel through a silent jump host cannot.
type wire struct {
	net.Conn
	reader *io.PipeReader
	heard  atomic.Bool // since the keepalive last looked
	broke  atomic.Bool // it failed before it was cut from this end
	first  atomic.Pointer[[]byte]
	done   chan struct{}
	cut    func()
}

func newWire(conn net.Conn) *wire {
	reader, writer := io.Pipe()
	w := &wire{Conn: conn, reader: reader, done: make(chan struct{})}
	w.cut = sync.OnceFunc(func() {
		close(w.done)
		_ = writer.Close()
		go func() { _ = conn.Close() }()
	})
	go func() {
		defer w.fail()
		buffer := make([]byte, 16<<10) // a larger one is most of what an idle connection costs
		for {
			n, err := conn.Read(buffer)
			if n > 0 && w.first.Load() == nil {
				w.first.Store(new(bytes.Clone(buffer[:n])))
			}
			w.heard.Store(true)
			if n > 0 {
				_, _ = writer.Write(buffer[:n]) // it fails only once conn is being closed
			}
			if err != nil {
				return
			}
		}
	}()
	return w
}

func (w *wire) Read(buffer []byte) (int, error) { return w.reader.Read(buffer) }

func (w *wire) Write(data []byte) (int, error) {
	n, err := w.Conn.Write(data)
	if err != nil {
		w.fail()
	}
	return n, err
}

func (w *wire) fail() {
	if !w.lost() {
		w.broke.Store(true)
	}
	w.cut()
}

func (w *wire) Close() error {
	w.cut()
	return nil
}

func (w *wire) lost() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// greeting returns the first thing that the server said.
func (w *wire) greeting() []byte {
	if first := w.first.Load(); first != nil {
		return *first
	}
	return nil
}
