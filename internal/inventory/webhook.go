package inventory

import "time"

// Webhook is where the end of a run is announced. Its URL and its token are secrets.
type Webhook struct {
	Name    string
	URL     string        `arg:"url,required"`
	Format  string        `arg:"format" oneof:"json slack ntfy"`
	Token   string        `arg:"token"`
	On      []string      `arg:"on"` // statuses of a run
	Timeout time.Duration `arg:"timeout"`
	Retries int           `arg:"retries"`

	// Unusable says why its URL or its token could not be read. That must not keep a run from starting.
	Unusable string
}
