package launch

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/config"
)

// AdHoc is one command for some hosts. Its Request names no runbook.
type AdHoc struct {
	Request
	Hosts []string
	// Words is a program and its arguments, or if it is only one, a script.
	Words    []string
	ReadOnly bool
	Sudo     *bool // nil leaves it to the inventory
	Batch    int
	Timeout  time.Duration
}

// adHocPath is the path of the runbook that is made for an ad hoc command.
const adHocPath = config.BuiltinPrefix + "exec"

// Exec runs a command as a runbook of one step, which can be resumed and replayed as any other.
// With an error, nothing has run.
func (e Env) Exec(ctx context.Context, req AdHoc) (Result, error) {
	script := req.Words[0]
	if len(req.Words) > 1 {
		script = step.Quote(req.Words...)
	}
	if !utf8.ValidString(script) || cty.NormalizeString(script) != script {
		return Result{}, errors.New("the command is not UTF-8 in composed form (NFC), and would not arrive as it is; write those bytes with printf")
	}
	var hosts []cty.Value
	for _, host := range req.Hosts {
		hosts = append(hosts, cty.StringVal(host))
	}
	file := hclwrite.NewFile()
	body := file.Body().AppendNewBlock("step", []string{"command", "exec"}).Body()
	body.SetAttributeValue("on", cty.TupleVal(hosts))
	body.SetAttributeValue("run", cty.StringVal(script))
	if req.ReadOnly {
		body.SetAttributeValue("read_only", cty.True)
	}
	if req.Sudo != nil {
		body.SetAttributeValue("sudo", cty.BoolVal(*req.Sudo))
	}
	if req.Batch != 0 {
		body.SetAttributeValue("batch", cty.NumberIntVal(int64(req.Batch)))
	}
	if req.Timeout != 0 {
		body.SetAttributeValue("timeout", cty.StringVal(req.Timeout.String()))
	}
	loader := e.Loader()
	loader.Recorded, req.Runbook = map[string]string{adHocPath: string(file.Bytes())}, adHocPath
	return e.start(ctx, loader, req.Request)
}
