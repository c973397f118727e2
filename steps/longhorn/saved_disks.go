package longhorn

import (
	"encoding/json"
	"fmt"
	"path"

	"github.com/belay-run/belay/steps/internal/longhorn"
)

// savedMark is the annotation of a Longhorn node that holds the settings of the disks that are
// being replaced. From it any later run finishes what one that failed has begun.
const savedMark = "belay/replacing-disks"

// placeholder names the disk that holds the path of another while that is removed, and takes no replicas.
// With create-default-disk-labeled-nodes, Longhorn gives disks of its own to a node that has none.
func placeholder(disk string) string { return disk + "-belay" }

// unschedulable returns a disk's settings with scheduling turned off.
func unschedulable(settings json.RawMessage) (json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(settings, &fields); err != nil {
		return nil, err
	}
	fields["allowScheduling"] = json.RawMessage("false")
	return json.Marshal(fields)
}

// savedDisks returns the settings that an earlier run left to be given back, by the name of the disk. A node
// cannot have a path twice, so a disk that has been added at the same path since takes the place of a saved one.
func savedDisks(n longhorn.Node) (map[string]json.RawMessage, error) {
	var saved map[string]json.RawMessage
	if text := n.Annotations[savedMark]; text != "" {
		if err := json.Unmarshal([]byte(text), &saved); err != nil {
			return nil, fmt.Errorf("read the annotation %s of Longhorn's node %s: %w", savedMark, n.Name, err)
		}
	}
	disks := map[string]json.RawMessage{}
	for name, settings := range saved {
		heir := name
		for other, present := range n.Spec.Disks {
			if other != placeholder(name) && samePath(settings, present) {
				heir = other
			}
		}
		disks[heir] = settings
	}
	return disks, nil
}

func samePath(a, b json.RawMessage) bool {
	var x, y struct{ Path string }
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && path.Clean(x.Path) == path.Clean(y.Path)
}
