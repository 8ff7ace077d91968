package translate

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

const (
	// reservedAnnotation holds the time at which a reservation lapses, and the version of the original that it follows.
	reservedAnnotation = prefix + "reserved"
	// reservationTime is the longest that a write may take.
	reservationTime = time.Minute
)

// Reserve marks a copy that is made ahead of a write to its original. version is the one that the write replaces,
// and is empty for a create.
func Reserve(wanted metav1.Object, version string, now time.Time) {
	wanted.GetAnnotations()[reservedAnnotation] = now.Add(reservationTime).UTC().Format(time.RFC3339) + " " + version
}

// Reserved returns how long a copy must yet be left as it is, given the version of its original, which is empty if there
// is none.
func Reserved(hosted metav1.Object, version string, now time.Time) time.Duration {
	text, replaced, _ := strings.Cut(hosted.GetAnnotations()[reservedAnnotation], " ")
	until, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0
	}
	order, err := resourceversion.CompareResourceVersion(version, replaced)
	if version != replaced && (err != nil || order > 0) {
		return 0
	}
	return min(max(until.Sub(now), 0), reservationTime)
}
