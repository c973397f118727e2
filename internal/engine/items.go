package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay-run/belay/internal/config"
	"github.com/belay-run/belay/internal/journal"
	"github.com/belay-run/belay/internal/secret"
)

type recordedItem struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

// items returns base once for each item, frozen under key.
func (r *run) items(f frame, block config.Block, base round, key journal.Key) []round {
	if !block.Header().Repeats() {
		return []round{base}
	}
	items, stop := r.frozenItems(base.scope, block.Header(), key)
	if stop == nil && len(items) == 0 {
		stop = skipped("for_each is empty")
	}
	if stop != nil {
		r.abandon(f, block, key, stop)
		return nil
	}
	rounds := make([]round, len(items))
	for i, item := range items {
		rounds[i] = base
		rounds[i].key.Item, rounds[i].scope = item.Key, base.scope.WithItem(item)
	}
	return rounds
}

func (r *run) frozenItems(scope *config.Scope, h *config.Head, key journal.Key) ([]config.Item, *halt) {
	if choices := r.history.Choices(key, journal.ChoseItems); len(choices) > 0 && r.history.Begun(key.Step) {
		items, err := recordedItems(choices[len(choices)-1].Items, scope, h)
		if err != nil {
			return nil, r.failure(err)
		}
		return items, nil
	}
	var recorded []recordedItem
	items, err := scope.Items(h)
	if err != nil {
		return nil, r.failure(err)
	}
	for _, item := range items {
		recorded = append(recorded, recordedItem{item.Key, config.ToJSON(item.Value)})
	}
	data, _ := json.Marshal(recorded) // strings and JSON
	r.record(journal.Lane{Key: key}, &journal.Choice{Of: journal.ChoseItems, Items: data})
	return items, nil
}

// recordedItems returns the items that a block began with. One that may lack a secret is evaluated again.
func recordedItems(data journal.Data, scope *config.Scope, h *config.Head) ([]config.Item, error) {
	var recorded []recordedItem
	if err := json.Unmarshal(data, &recorded); err != nil {
		return nil, fmt.Errorf("read the recorded items: %w", err)
	}
	var fresh []config.Item
	items := make([]config.Item, len(recorded))
	for i, item := range recorded {
		maskedKey := strings.Contains(item.Key, secret.MaskStart)
		var err error
		if item.Value != nil && !maskedKey && !bytes.Contains(item.Value, []byte(secret.MaskStart)) {
			items[i].Key = item.Key
			if items[i].Value, err = config.FromJSON(item.Value); err != nil {
				return nil, fmt.Errorf("read the recorded items: %w", err)
			}
			continue
		}
		if fresh == nil {
			if fresh, err = scope.Items(h); err != nil {
				return nil, err
			}
		}
		if len(fresh) != len(recorded) || !maskedKey && fresh[i].Key != item.Key {
			return nil, errors.New("the items of for_each held a secret, so they were evaluated again, and they are not those that the step began with")
		}
		items[i] = fresh[i]
	}
	return items, nil
}
