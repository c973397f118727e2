package kube

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// mergeKeys names the lists that a strategic patch merges, and by which key. It
// replaces any other, such as a node's taints.
var mergeKeys = map[string]string{
	"containers": "name", "initContainers": "name", "volumes": "name", "env": "name",
	"conditions": "type", "ownerReferences": "uid",
}

// merge applies a patch as RFC 7386 says, or a strategic one. It may change target.
func merge(target, patch any, strategic bool) any {
	changes, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	merged, ok := target.(map[string]any)
	if !ok {
		merged = map[string]any{}
	}
	for field, change := range changes {
		_, isList := change.([]any)
		switch key := mergeKeys[field]; {
		case change == nil:
			delete(merged, field)
		case strategic && isList && key != "":
			mergeList(merged, field, key, Object(changes).Parts(field))
		default:
			merged[field] = merge(merged[field], change, strategic)
		}
	}
	return merged
}

func mergeList(target Object, field, key string, changes []Object) {
	for _, change := range changes {
		if element := target.find(field, key, change.Text(key)); element != nil {
			merge(map[string]any(element), map[string]any(change), true)
		} else {
			target.Set(append(target.Parts(field), change), field)
		}
	}
}

// withRemovals returns a patch that sets what wanted has, and removes what only former has.
func withRemovals(former, wanted Object) map[string]any {
	patch := maps.Clone(wanted)
	for field := range former {
		if _, kept := wanted[field]; !kept {
			patch[field] = nil
		} else if part := wanted.Part(field); part != nil {
			patch[field] = withRemovals(former.Part(field), part)
		}
	}
	return patch
}

var errBadPatch = verbatim("The request is invalid: the server rejected our request due to an error in our request")

// applyOperations applies a patch as RFC 6902 says. It may change target.
func applyOperations(target any, operations []Object) (any, error) {
	for _, operation := range operations {
		if op := operation.Text("op"); op == "move" || op == "copy" {
			return nil, errors.New("the practice cluster does not model the operation " + op)
		}
		pointer, ok := strings.CutPrefix(operation.Text("path"), "/")
		if ok {
			target, ok = operate(target, strings.Split(pointer, "/"), operation.Text("op"), operation["value"])
		}
		if !ok {
			return nil, errBadPatch
		}
	}
	return target, nil
}

func operate(target any, path []string, op string, value any) (result any, ok bool) {
	if len(path) == 0 {
		return value, op == "replace" || op == "test" && reflect.DeepEqual(target, value)
	}
	key, last := strings.NewReplacer("~1", "/", "~0", "~").Replace(path[0]), len(path) == 1
	switch parent := target.(type) {
	case map[string]any:
		child, exists := parent[key]
		switch {
		case last && (op == "add" || op == "replace"):
			parent[key], ok = value, true
		case last && op == "remove":
			delete(parent, key)
			ok = exists
		default:
			parent[key], ok = operate(child, path[1:], op, value)
		}
		return parent, ok
	case []any:
		i, err := strconv.Atoi(key)
		if key == "-" {
			i, err = len(parent), nil
		}
		switch {
		case err == nil && last && op == "add" && 0 <= i && i <= len(parent):
			return slices.Insert(parent, i, value), true
		case err != nil || i < 0 || i >= len(parent):
			return nil, false
		case last && op == "remove":
			return slices.Delete(parent, i, i+1), true
		}
		parent[i], ok = operate(parent[i], path[1:], op, value)
		return parent, ok
	}
	return nil, false
}
