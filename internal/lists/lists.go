// Package lists has what the standard slices package lacks.
package lists

import "slices"

// AppendNew appends item unless list holds it already.
func AppendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
