// Package limit holds the limits that an event must keep to, whichever way it comes in.
package limit

import (
	"fmt"
	"strings"
)

// MaxLabel is the most bytes that an event's ID or type may have.
const MaxLabel = 256

// CheckLabel admits only what is safe in a key, a header, a queue message and a log line.
func CheckLabel(field, value string) error {
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if value == "" || len(value) > MaxLabel || strings.ContainsFunc(value, unprintable) {
		return fmt.Errorf("%q must be a string of 1 to %d printable ASCII characters", field, MaxLabel)
	}
	return nil
}
