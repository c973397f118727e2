// Package config turns HCL files into a typed model, and evaluates the model's expressions.
//
// A [Loader] reads files. A [Scope] evaluates what a block says for one host. [World.Validate] walks a
// runbook with the same Scope methods that a run uses, with unknown values in place of what only
// a run can learn, so that there is no second set of rules to keep in step.
//
// Errors that concern a file are [hcl.Diagnostics].
package config
