package pve

import (
	"fmt"
	"strings"
	"time"
)

// renderBytes writes a size as task logs do, such as 1.5 GiB.
func renderBytes(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024 && unit < 4; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %s", size, []string{"B", "KiB", "MiB", "GiB", "TiB"}[unit])
}

// renderDuration writes a time as task logs do, such as 1m 5s.
func renderDuration(d time.Duration) string {
	var parts []string
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if d >= unit || unit == time.Second && parts == nil {
			parts, d = append(parts, fmt.Sprintf("%d%c", d/unit, "dhms"[i])), d%unit
		}
	}
	return strings.Join(parts, " ")
}
