package pattern

import (
	"slices"
	"strings"
)

// SnapshotTwin returns the name of the snapshot event that reports the same change as the thin event
// of that name. It reports false for any other name, and for a thin event that has no known twin.
func SnapshotTwin(name string) (twin string, ok bool) {
	eventType, thin := strings.CutPrefix(name, "stripe:v1.")
	if !thin || !slices.Contains(strings.Fields(stripeTypes), eventType) {
		return "", false
	}
	return "stripe:" + eventType, true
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
