package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"
)

// decodeYAML reads a mapping as YAML 1.2 has it, so that "no" stays a string.
func decodeYAML(text []byte) (map[string]cty.Value, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || document.IsZero() {
		return nil, err
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it must be a mapping of names to values")
	}
	if line := ownTag(&document); line > 0 {
		return nil, fmt.Errorf("line %d: a value that begins with ! must stand in quotes", line)
	}
	keepAsWritten(&document)
	var mapping map[string]any
	if err := document.Decode(&mapping); err != nil {
		return nil, err
	}
	data, err := json.Marshal(mapping)
	if err != nil {
		return nil, err
	}
	value, err := FromJSON(data)
	if err != nil {
		return nil, err
	}
	return value.AsValueMap(), nil
}

// yamlQuotation matches where the parser's errors quote the file, which may hold secrets.
var yamlQuotation = regexp.MustCompile(" ['`].*")

// ownTag returns the line of a tag that YAML does not define, or 0. The parser would drop it, and
// with it a password that begins with an exclamation mark.
func ownTag(node *yaml.Node) int {
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!binary"}, node.Tag) {
		return node.Line
	}
	for _, child := range node.Content {
		if line := ownTag(child); line > 0 {
			return line
		}
	}
	return 0
}

// keepAsWritten makes strings of keys, and of the scalars that would come out as other text
// than went in: a mode 0644, a version 1.30, a date. A number variable still converts them.
func keepAsWritten(node *yaml.Node) {
	for i, child := range node.Content {
		tag, isKey := child.ShortTag(), node.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && tag != "!!merge" && (isKey || tag == "!!timestamp" || isLossyNumber(tag, child.Value)) {
			child.Tag = "!!str"
		}
		keepAsWritten(child)
	}
}

func isLossyNumber(tag, text string) bool {
	if tag != "!!int" && tag != "!!float" {
		return false
	}
	number, err := cty.ParseNumberVal(text)
	return err != nil || number.AsBigFloat().Text('f', -1) != text || len(text) > 15
}
