// Package phrase words the numbers and lists in what kinds report.
package phrase

import (
	"fmt"
	"strings"
	"time"
)

// Size returns a number of bytes in whole MiB, or from 1 GiB up in tenths of a GiB.
func Size(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%d MiB", max(bytes, 0)>>20)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/(1<<30)), ".0") + " GiB"
}

// Span returns a length of time in whole days, hours or minutes: the largest of which it has two.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return Count(int(d/day), "day")
	case d >= 2*time.Hour:
		return Count(int(d/time.Hour), "hour")
	}
	return Count(int(max(d, 0)/time.Minute), "minute")
}

// List returns items with commas between them.
func List[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ", ")
}

// Count returns n and a noun, which must form its plural with an s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
