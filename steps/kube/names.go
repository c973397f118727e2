package kube

import (
	"regexp"

	"github.com/belay-run/belay/steps/internal/valid"
)

var objectName = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$`)

// checkName accepts the name of an object, or none.
func checkName(arg, name string) (found valid.Mistakes) {
	if !objectName.MatchString(name) {
		found.Add(arg, "%q is not a name in Kubernetes, which has lower-case letters, digits, - and . only.", name)
	}
	return found
}
