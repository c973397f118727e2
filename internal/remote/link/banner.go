package link

import (
	"strings"
	"sync"
	"time"
)

// maxBanner is how much of the end of a banner is kept.
const maxBanner = 4 << 10

// banner is what a server says during a login. Most of it is a legal notice, so it is shown only
// if the login fails or stalls. Then it may hold the reason, or a link that the server waits for
// somebody to open.
type banner struct {
	patience time.Duration // after which the login counts as stalled
	stalled  func(text string)

	mu    sync.Mutex
	said  string
	shown bool
	timer *time.Timer
}

func (b *banner) hear(text string) error {
	b.mu.Lock()
	b.said += strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n") + "\n"
	b.said = b.said[max(0, len(b.said)-maxBanner):]
	b.shown = false
	b.mu.Unlock()
	b.watch()
	return nil
}

// watch begins anew to wait for a stall.
func (b *banner) watch() {
	b.rest()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown || strings.TrimSpace(b.said) == "" {
		return
	}
	b.timer = time.AfterFunc(b.patience, func() {
		b.mu.Lock()
		b.shown = true
		b.mu.Unlock()
		b.stalled(b.text())
	})
}

// rest says that the server is not being waited for.
func (b *banner) rest() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil {
		b.timer.Stop()
	}
}

func (b *banner) text() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(b.said, "\uFFFD"))
}
