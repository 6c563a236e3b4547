package ops

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Position is an item's place in a list that has the newest first.
type Position struct {
	Time time.Time
	ID   string
}

// String is the form that ParsePosition reads.
func (p Position) String() string { return fmt.Sprint(p.Time.UnixMilli(), ".", p.ID) }

// ParsePosition returns the zero Position, which is the start of a list, for any text that String did not write.
func ParsePosition(text string) Position {
	number, id, _ := strings.Cut(text, ".")
	millis, err := strconv.ParseInt(number, 10, 64)
	if err != nil || !plausible(id) {
		return Position{}
	}
	return Position{time.UnixMilli(millis).UTC(), id}
}

func (p Position) compare(other Position) int {
	return cmp.Or(other.Time.Compare(p.Time), cmp.Compare(other.ID, p.ID))
}

// Page bounds one reading of a list. Its zero value reads the whole list.
type Page struct {
	// After is the position of the last item of the page before.
	After Position
	// MaxReads, if set, is how many items a filter may look at before the list ends with a ReadLimitError.
	MaxReads int
}

// ReadLimitError ends a list that has used up its Page.MaxReads. The next page begins after Position.
type ReadLimitError struct{ Position Position }

func (ReadLimitError) Error() string { return "the list was read only in part" }

// ParseTime reads an age such as 2h or 3d, a date in UTC, or a time in RFC 3339.
func ParseTime(text string) (time.Time, error) {
	age, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		age = time.Duration(days) * 24 * time.Hour
	}
	if err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, InputError(fmt.Sprintf(
		"%q is not an age such as 2h or 3d, a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z", text))
}

// InputError is a mistake in a filter, as opposed to a failure of the stack.
type InputError string

func (e InputError) Error() string { return string(e) }
