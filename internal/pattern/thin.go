package pattern

import (
	_ "embed"
	"slices"
	"strings"
)

// thinOnlyTypes are the types that Stripe's API has had up to 2026 only as thin events, without their "v1.".
//
//go:embed thin_only_types.txt
var thinOnlyTypes string

// SnapshotTwin returns the name of the snapshot event that reports the same change as the thin event
// of that name. It reports false for any other name, and for a type that is known to have no twin. So
// a type that is newer than this release counts as having one, until Stripe says otherwise.
func SnapshotTwin(name string) (twin string, ok bool) {
	eventType, thin := strings.CutPrefix(name, "stripe:v1.")
	if !thin || slices.Contains(strings.Fields(thinOnlyTypes), eventType) {
		return "", false
	}
	return "stripe:" + eventType, true
}

// IsKnownSnapshot reports whether name is that of a snapshot event that this release knows.
func IsKnownSnapshot(name string) bool {
	eventType, ofStripe := strings.CutPrefix(name, "stripe:")
	return ofStripe && slices.Contains(strings.Fields(stripeTypes), eventType)
}

// Receives reports whether a handler or a route with this pattern gets the events of that name. It is
// Match, except that a thin event with a snapshot twin goes only to patterns that name "v1.". The
// other patterns get the twin, and would otherwise hear of one change twice.
func (p Pattern) Receives(name string) bool {
	if !p.Match(name) {
		return false
	}
	_, hasTwin := SnapshotTwin(name)
	return !hasTwin || strings.Contains(p.String(), "v1.")
}
