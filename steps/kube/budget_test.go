package kube

import (
	"encoding/json"
	"testing"
)

func TestABudgetsSelector(t *testing.T) {
	for text, want := range map[string]bool{
		`null`:                            false,
		`{}`:                              true,
		`{"matchLabels": {"app": "db"}}`:  true,
		`{"matchLabels": {"absent": ""}}`: false,
		`{"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}`:                      false,
		`{"matchExpressions": [{"key": "absent", "operator": "NotIn", "values": [""]}]}`:                   true,
		`{"matchLabels": {"app": "db"}, "matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}`: false,
	} {
		var s *selector
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			t.Fatal(err)
		} else if got := s.matches(map[string]string{"app": "db"}); got != want {
			t.Errorf("%s matches app=db: %v, want %v", text, got, want)
		}
	}
}
