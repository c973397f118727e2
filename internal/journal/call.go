package journal

// Call is one finished call through the door.
type Call struct {
	Op       Op     `json:"op"`
	On       string `json:"on"`
	Sudo     bool   `json:"sudo,omitempty"`
	Name     Text   `json:"name,omitempty"` // of a write
	Request  Data   `json:"request,omitempty"`
	Response Data   `json:"response,omitempty"`
	// Withheld says that the call was secret, and that Request and Response lack its data.
	Withheld bool  `json:"withheld,omitempty"`
	Error    Text  `json:"error,omitempty"`
	Cause    Cause `json:"cause,omitempty"`
	// ErrorIs names the well-known errors that Error wraps, and Problems holds its details, so
	// that a replay can hand a kind an error that it takes in the same way.
	ErrorIs  []string  `json:"error_is,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	// NotStarted says that a write failed before anything could have changed.
	NotStarted bool `json:"not_started,omitempty"`
}

func (*Call) eventType() string { return "call" }

// Op is the sort of a [Call].
type Op string

// What a kind reads.
const (
	OpQuery      Op = "query"
	OpStat       Op = "stat"
	OpReadFile   Op = "read_file"
	OpHostKey    Op = "host_key"
	OpConnect    Op = "connect"
	OpHTTP       Op = "http"
	OpKeep       Op = "keep"
	OpUndoFolder Op = "undo_folder"
	OpNow        Op = "now"
	OpPoll       Op = "poll" // whether time was left to look again
)

// What a kind writes. These have a Name.
const (
	OpRun       Op = "run"
	OpWriteFile Op = "write_file"
	OpTrust     Op = "trust"
	OpAsk       Op = "ask"
)

// What the engine asks.
const (
	OpPing      Op = "ping"
	OpClaim     Op = "claim"     // of a host's lease; before a write, only one that failed is recorded
	OpAwait     Op = "await"     // the end of jobs that are given up
	OpCondition Op = "condition" // the verdict of one that rests on a secret
)

// An act is one call of a kind's own code. Its event follows those of the calls that it made,
// and holds its result.
const (
	OpInspect Op = "inspect"
	OpCheck   Op = "check" // of a kind that looks differently when it is a check
	OpServes  Op = "serves"
	OpApply   Op = "apply"
)

// IsAct reports whether the call is one of a kind, and not by it.
func (o Op) IsAct() bool { return o == OpInspect || o == OpCheck || o == OpServes || o == OpApply }
