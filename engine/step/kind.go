package step

import (
	"context"
	"reflect"
)

// Inspector is what every kind implements. P is its plan and O its outputs; use [None] for
// either when there is nothing to carry.
type Inspector[P, O any] interface {
	// Inspect reads the world and changes nothing. It returns an error when it could not
	// learn what it needed: the answer is then unknown, which is neither yes nor no.
	Inspect(ctx context.Context, r Reader) (Finding[P, O], error)
}

// Applier is a kind that changes things.
type Applier[P, O any] interface {
	Inspector[P, O]

	// Apply carries out the plan of an earlier Inspect.
	//
	// After an interruption it is entered again from the top with the same plan. Writes that
	// had finished then return their recorded result and reads are live, so Apply must choose
	// its writes from the plan and from the results of earlier writes, and not skip one
	// because a fresh read shows that the work is half done.
	Apply(ctx context.Context, w Writer, plan P) (O, error)
}

// Checker is implemented by a kind that means something else as a check than as a step.
// The engine then calls Check in place of Inspect.
type Checker[P, O any] interface {
	Check(ctx context.Context, r Reader) (Finding[P, O], error)
}

// Undoer is implemented by an [Applier] whose change can be taken back.
type Undoer[P any] interface {
	// Undo returns the task that reverses plan, or an error that says why there is none.
	// The task lives as any step does. Its Inspect is satisfied when there is nothing to
	// take back, copes with a plan that was applied only in part, and refuses to overwrite
	// what somebody has changed since.
	Undo(plan P) (Task, error)
}

// Validator is implemented by a kind whose arguments have rules that tags cannot state.
type Validator interface {
	// Validate works offline. An argument whose value is not known yet holds its zero value
	// (behind a pointer that is not nil), and mistakes that name it are set aside until it is.
	Validate() []Mistake
}

// Private is implemented by a kind whose other arguments can show that those with a secret tag hold
// secrets, although the flag is not set. What env and file read for them is then a secret.
type Private interface {
	Private() bool
}

// Mistake is a fault in one argument.
type Mistake struct {
	Arg    string // the argument's name in the runbook
	Reason string // a sentence that says what is wrong and what to write
}

// None is the plan or the outputs of a kind that has none.
type None struct{}

// Spec describes a kind to the people who use it.
type Spec struct {
	Name    string // as written in a runbook
	Summary string // one line
	Details string // paragraphs of plain text; optional
	Example string // a complete step or check block

	// Group is the inventory group of which any one host serves when a block names no
	// subject. Empty means the operator's machine.
	Group string
	// Serves, if set, returns why a host that answers is of no use to the kind, such as that
	// it has no quorum. Where any one host will do, the next is then tried.
	Serves func(context.Context, Reader) error
}

// Kind is a kind as the engine holds it. Make one with [Check] or [Action].
type Kind struct {
	Spec

	defaults reflect.Value
	outputs  reflect.Type
	task     func(args reflect.Value) Task
}

// Check defines a kind that only inspects. defaults is its argument struct, not a pointer.
func Check[O any](spec Spec, defaults Inspector[None, O]) Kind {
	return define[O](spec, defaults, inspection[None, O])
}

// Action defines a kind that changes things. defaults is its argument struct, not a pointer.
func Action[P, O any](spec Spec, defaults Applier[P, O]) Kind {
	return define[O](spec, defaults, NewTask[P, O])
}

func define[O, A any](spec Spec, defaults A, bind func(A) Task) Kind {
	return Kind{
		Spec:     spec,
		defaults: reflect.ValueOf(defaults),
		outputs:  reflect.TypeFor[O](),
		task:     func(args reflect.Value) Task { return bind(args.Interface().(A)) },
	}
}

// NewArgs returns a settable copy of the kind's argument struct, holding the defaults.
func (k Kind) NewArgs() reflect.Value {
	args := reflect.New(k.defaults.Type()).Elem()
	args.Set(k.defaults)
	return args
}

// Outputs returns the type of the kind's outputs.
func (k Kind) Outputs() reflect.Type { return k.outputs }

// Bind returns the task for arguments that came from [Kind.NewArgs].
func (k Kind) Bind(args reflect.Value) Task { return k.task(args) }
