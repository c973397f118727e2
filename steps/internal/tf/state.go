package tf

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

var (
	// ErrEmptyState means that a state holds nothing. The wrong folder, workspace or backend looks
	// the same, so it does not show that nothing is managed.
	ErrEmptyState = errors.New("it is empty")

	// ErrEmptied is the [ErrEmptyState] of a state that has been written, and has no resource left.
	ErrEmptied = fmt.Errorf("%w: no resource is left in it", ErrEmptyState)

	errNeverWritten = fmt.Errorf("%w: nothing was ever applied there, or this is the wrong folder, workspace or backend", ErrEmptyState)
)

// stateVersion is the format of every Terraform since 0.12, and of OpenTofu.
const stateVersion = 4

// State is what a root module remembers.
type State struct {
	Serial    uint64
	Lineage   string
	Instances []Instance // data sources too
}

// Instance is one object in a state.
type Instance struct {
	Address  Address
	Provider string // as the state has it: provider["HOST/bpg/proxmox"]
	Tainted  bool   // the next apply replaces it
	// Deposed is the key of an object that has been replaced, and that the next apply destroys.
	// It shares its address with its successor.
	Deposed    string
	Attributes Attributes

	place Path // in the document
}

// Pull reads the root's state. One with no resources is [ErrEmptyState].
func (r Root) Pull(ctx context.Context) (*State, error) {
	document, err := r.read(ctx, "state pull")
	if err != nil {
		return nil, err
	}
	return r.parseState(document)
}

func (r Root) parseState(document []byte) (*State, error) {
	state, err := ParseState(document)
	if err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", r, err)
	}
	return state, nil
}

type stateFile struct {
	Version    *int    `json:"version"`
	Serial     *uint64 `json:"serial"`
	Lineage    string  `json:"lineage"`
	Encryption string  `json:"encryption_version"`
	Resources  []struct {
		Module    Address `json:"module"`
		Mode      string  `json:"mode"`
		Type      string  `json:"type"`
		Name      string  `json:"name"`
		Provider  string  `json:"provider"`
		Instances []struct {
			Key        Key        `json:"index_key"`
			Status     string     `json:"status"`
			Deposed    string     `json:"deposed"`
			Provider   string     `json:"provider"`
			Attributes Attributes `json:"attributes"`
			Flat       Attributes `json:"attributes_flat"`
		} `json:"instances"`
	} `json:"resources"`
}

// ParseState reads what state pull prints. Its errors quote none of it.
func ParseState(document []byte) (*State, error) {
	if len(bytes.TrimSpace(document)) == 0 {
		return nil, errNeverWritten
	}
	var file stateFile
	err := json.Unmarshal(document, &file)
	switch {
	case file.Encryption != "":
		return nil, errors.New("it is encrypted, and the program printed it without decrypting it")
	case file.Version != nil && *file.Version > stateVersion:
		return nil, fmt.Errorf("its format %d is too new: belay knows format %d", *file.Version, stateVersion)
	case err != nil:
		return nil, malformed(err)
	case file.Version == nil || file.Serial == nil:
		return nil, errors.New("it is malformed: it has no version or no serial")
	case *file.Version < stateVersion:
		return nil, fmt.Errorf("its format %d is too old: belay knows format %d", *file.Version, stateVersion)
	}
	state := &State{Serial: *file.Serial, Lineage: file.Lineage}
	for i, resource := range file.Resources {
		if resource.Type == "" || resource.Name == "" || resource.Module.Type != "" || resource.Mode != "managed" && resource.Mode != "data" {
			return nil, fmt.Errorf("it is malformed: resource number %d has no proper address", i+1)
		}
		for j, stored := range resource.Instances {
			instance := Instance{
				Address:  Address{Module: resource.Module.Module, Data: resource.Mode == "data", Type: resource.Type, Name: resource.Name, Key: stored.Key},
				Provider: resource.Provider, Tainted: stored.Status == "tainted", Deposed: stored.Deposed, Attributes: stored.Attributes,
				place: Path{"resources", strconv.Itoa(i), "instances", strconv.Itoa(j), "attributes"},
			}
			if stored.Provider != "" {
				instance.Provider = stored.Provider
			}
			if stored.Attributes.raw == nil {
				instance.Attributes = stored.Flat
			}
			state.Instances = append(state.Instances, instance)
		}
	}
	switch {
	case len(state.Instances) > 0:
		return state, nil
	case state.Serial > 0:
		return nil, ErrEmptied
	}
	return nil, errNeverWritten
}

// malformed describes a fault in a JSON document without the text at which it lies.
func malformed(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is malformed: the JSON breaks off or goes wrong at byte %d", syntax.Offset)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("it is malformed: %s has the wrong type", wrong.Field)
	} else if ok {
		return errors.New("it is malformed: it is no JSON object")
	}
	return fmt.Errorf("it is malformed: %w", err)
}

// Find returns the current object at an address.
func (s *State) Find(address Address) (Instance, bool) {
	for _, instance := range s.Instances {
		if instance.Deposed == "" && instance.Address.Equal(address) {
			return instance, true
		}
	}
	return Instance{}, false
}
