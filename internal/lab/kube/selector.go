package kube

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// selects reports whether a LabelSelector matches an object. An absent one matches none.
func selects(selector, o Object) bool {
	labels := o.Part("metadata", "labels")
	for _, term := range selector.Parts("matchExpressions") {
		value, has := labels[term.Text("key")].(string)
		among := has && slices.Contains(term.Texts("values"), value)
		if !map[string]bool{"In": among, "NotIn": !among, "Exists": has, "DoesNotExist": !has}[term.Text("operator")] {
			return false
		}
	}
	return selector != nil && hasLabels(o, selector.Part("matchLabels"))
}

func hasLabels(o, labels Object) bool {
	for key, value := range labels {
		if o.at("metadata", "labels", key) != value {
			return false
		}
	}
	return true
}

var (
	selectorTerms = regexp.MustCompile(`(?:[^,(]|\([^)]*\)?)+`)
	labelTerm     = regexp.MustCompile(`^\s*(?:(!?)([\w./-]+)|([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w.,\s-]*)\)))\s*$`)
	fieldTerm     = regexp.MustCompile(`^([\w.]+)(==?|!=)(.*)$`)
	operators     = map[string]string{"": "Exists", "!": "DoesNotExist", "=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
)

// parseLabels turns the text of --selector into a LabelSelector.
func parseLabels(text string) (Object, error) {
	var terms []Object
	for _, term := range selectorTerms.FindAllString(text, -1) {
		m := labelTerm.FindStringSubmatch(term)
		if m == nil {
			return nil, statusError{"BadRequest", fmt.Sprintf("unable to parse requirement: %q", term)}
		}
		values := strings.Split(strings.ReplaceAll(m[5]+m[7], " ", ""), ",")
		terms = append(terms, Object{"key": m[2] + m[3], "operator": operators[m[1]+m[4]+m[6]], "values": values})
	}
	return Object{"matchExpressions": terms}.clone(), nil
}

// selectableFields are those beside the name and the namespace.
var selectableFields = map[Resource][]string{
	Pods:    {"spec.nodeName", "status.phase"},
	Nodes:   {"spec.unschedulable"},
	Secrets: {"type"},
	Events:  {"type", "reason", "involvedObject.kind", "involvedObject.name", "involvedObject.namespace", "involvedObject.uid"},
}

// filter keeps the objects that the texts of --selector and --field-selector match.
func filter(r Resource, objects []Object, labels, fields string) ([]Object, error) {
	selector, err := parseLabels(labels)
	if err != nil {
		return nil, err
	}
	for _, term := range selectorTerms.FindAllString(fields, -1) {
		m := fieldTerm.FindStringSubmatch(term)
		if m == nil || m[1] != "metadata.name" && m[1] != "metadata.namespace" && !slices.Contains(selectableFields[r], m[1]) {
			field, _, _ := strings.Cut(term, "=")
			return nil, statusError{"BadRequest", fmt.Sprintf("Unable to find %q that match label selector %q, field selector %q: field label not supported: %s",
				r.group()+"/v1, Resource="+r.plural(), labels, fields, strings.TrimSuffix(field, "!"))}
		}
		objects = slices.DeleteFunc(objects, func(o Object) bool {
			path := strings.Split(m[1], ".")
			value := o.Text(path...)
			if m[1] == "spec.unschedulable" {
				value = fmt.Sprint(o.Bool(path...))
			}
			return (value == m[3]) == (m[2] == "!=")
		})
	}
	return slices.DeleteFunc(objects, func(o Object) bool { return !selects(selector, o) }), nil
}
