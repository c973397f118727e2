// Package runbooks holds the runbooks that are built into belay.
package runbooks

import "embed"

// FS holds each built-in runbook as NAME.hcl.
//
//go:embed *.hcl
var FS embed.FS
