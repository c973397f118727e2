package pve

// Unrecorded returns the paths of pvesh get that are none of some paths.
func Unrecorded(paths []string) (missing []string) {
	for _, r := range routes {
		found := false
		for _, path := range paths {
			_, matches := r.match(path)
			found = found || matches
		}
		if !found {
			missing = append(missing, r.path)
		}
	}
	return missing
}
