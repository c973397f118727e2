package config

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/inventory"
	"github.com/belay-run/belay/internal/journal"
)

// announced are the ends of a run that a webhook can be told of.
var announced = []string{string(journal.RunFailed), string(journal.RunPaused), string(journal.RunInterrupted), string(journal.RunDone)}

type notifySettings inventory.Webhook

// Validate implements [step.Validator].
func (s notifySettings) Validate() []step.Mistake {
	var mistakes []step.Mistake
	add := func(arg, reason string) { mistakes = append(mistakes, step.Mistake{Arg: arg, Reason: reason}) }
	for _, status := range s.On {
		if !slices.Contains(announced, status) {
			add("on", strings.TrimSpace(fmt.Sprintf("%q is none of %s. %s", status, strings.Join(announced, ", "), didYouMean(status, announced))))
		}
	}
	if s.Timeout <= 0 || s.Timeout > time.Minute {
		add("timeout", `It must be above 0 and at most "1m".`)
	}
	if s.Retries < 0 || s.Retries > 5 {
		add("retries", "It must be from 0 to 5.")
	}
	return mistakes
}

func (d *inventoryDecoder) notify(block *hclsyntax.Block) {
	s := notifySettings{Name: "notify", Format: "json", On: announced, Timeout: 5 * time.Second, Retries: 2}
	if len(block.Labels) > 0 {
		if !d.labelled(block, "NAME") || !d.name(block) {
			return
		}
		s.Name = "notify " + block.Labels[0]
	}
	// A secret that is not at hand, as in a shell that lacks the timer's environment, stands as empty.
	body := *block.Body
	body.Attributes = maps.Clone(body.Attributes)
	for _, name := range []string{"url", "token"} {
		attr := body.Attributes[name]
		if attr == nil {
			continue
		}
		if _, diags := d.scope.evaluate(attr.Expr); diags.HasErrors() && failedCall(diags[0]) {
			s.Unusable = fmt.Sprintf("its %s cannot be read: %s", name, diags[0].Detail)
			body.Attributes[name] = &hclsyntax.Attribute{Name: name, Expr: &hclsyntax.LiteralValueExpr{Val: cty.StringVal("")}}
		}
	}
	patched := *block
	patched.Body = &body
	d.settings(&patched, &s, "A notify block")

	s.URL, s.Token = strings.TrimSpace(s.URL), strings.TrimSpace(s.Token)
	d.scope.world.Secrets.Add(s.URL)
	d.scope.world.Secrets.Add(s.Token)
	switch to, err := url.Parse(s.URL); {
	case s.Unusable != "":
	case err != nil || to.Host == "" || to.Scheme != "http" && to.Scheme != "https":
		s.Unusable = "its url does not begin with https:// or http:// and a host"
	case strings.ContainsFunc(s.Token, unicode.IsControl):
		s.Unusable = "its token has several lines"
	}
	d.inv.Notify = append(d.inv.Notify, inventory.Webhook(s))
}

// failedCall reports whether a function such as env or file was called rightly, and failed.
func failedCall(diag *hcl.Diagnostic) bool {
	call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag)
	return ok && call.FunctionCallError() != nil
}
