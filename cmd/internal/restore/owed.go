package restore

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
)

// Owed is something whose events were booked without their emails, orders, tasks and timers. Those were
// sent in the gap or not at all, and the table cannot tell which.
type Owed struct {
	// ID is that of Stripe's object, or the key of an event that has none.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	ops.About
	Types []string `json:"types"`
}

// Owed lists, oldest first, what was booked as backfill because of the last restore. It reaches back as far as payloads are kept.
func (s *Stack) Owed(ctx context.Context) ([]Owed, error) {
	state, err := s.table.Restore(ctx)
	if err != nil || state.Began.IsZero() {
		return nil, cmp.Or(err, errNotBegun)
	}
	ids := map[string]string{}
	var events []ops.Event
	for claim, err := range s.table.Claims(ctx, table.Applied, table.Unhandled) {
		if err != nil {
			return nil, err
		}
		if claim.Claimed.Before(state.Began) {
			break
		}
		if silent, err := s.bookedSilently(ctx, claim, state); err != nil {
			return nil, err
		} else if silent {
			events, ids[claim.Key] = append(events, ops.ViewEvent(claim)), cmp.Or(claim.About.Object, claim.Key)
		}
	}
	slices.SortFunc(events, func(a, b ops.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Key, b.Key)) })

	var owed []Owed
	rows := map[string]int{}
	for e, err := range s.ops.DescribeEvents(ctx, ops.ListOf(events, nil)) {
		if err != nil {
			return nil, err
		}
		id := ids[e.Key]
		if _, listed := rows[id]; !listed {
			rows[id], owed = len(owed), append(owed, Owed{ID: id, Time: e.Time, About: e.About})
		}
		if row := &owed[rows[id]]; !slices.Contains(row.Types, e.Type) {
			row.Types = append(row.Types, e.Type)
		}
	}
	return owed, nil
}

// bookedSilently is true of the gap's events, and of the outcomes of the backup's tasks and timers, which come later.
func (s *Stack) bookedSilently(ctx context.Context, claim table.Claim, state table.Restore) (bool, error) {
	source, id, _ := strings.Cut(claim.Key, ":")
	if source != event.Task && source != event.Timer {
		return claim.Time.Before(state.Until), nil
	}
	e, err := s.table.Effect(ctx, id)
	return e != nil && e.Backfill && e.Created.Before(state.Began), err
}
