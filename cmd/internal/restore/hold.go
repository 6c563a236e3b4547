// Package restore puts a table that was restored from a backup into service without sending anything twice.
//
// The table has forgotten the gap: all that happened between the backup and the moment when the workers stopped.
// Hold runs while they are still stopped, and Finish once they run again.
package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// Stack is a stack whose table was restored.
type Stack struct {
	aws    aws.Config
	table  *table.Table
	queues queue.Client
	ops    *ops.Stack
}

// New makes no call.
func New(cfg aws.Config, name string) *Stack {
	return &Stack{aws: cfg, table: table.New(cfg, name), queues: queue.NewClient(cfg, name), ops: ops.New(cfg, name)}
}

// Margin extends the gap past the stop of the workers. It covers their drain, and the later events of a
// purchase whose first event they had applied, either of which could send its email and order a second time.
const Margin = 5 * time.Minute

// taskRetryWindow is how long an operator can have a held task run. After that, a retry ends it as failed.
const taskRetryWindow = 7 * 24 * time.Hour

// Gap is the time that the table has forgotten.
type Gap struct {
	// Backup is the moment that the table was restored to, and Stopped is when the last worker stopped.
	Backup, Stopped time.Time
}

// Until is the end of the gap. Events from before it are booked as backfill.
func (g Gap) Until() time.Time { return g.Stopped.Add(Margin) }

// Hold makes workers book the gap's events as backfill and leave later events queued, and makes the backup's
// open emails and tasks wait for an operator. It returns those. The tasks named in readOnly
// are safe to run again. Hold can be repeated.
func (s *Stack) Hold(ctx context.Context, gap Gap, readOnly []string) (held []ops.Effect, err error) {
	if gap.Stopped.Before(gap.Backup) {
		return nil, errors.New("the workers cannot have stopped before the time of the backup; if they did, give that time for both")
	}
	if gap.Stopped.After(time.Now()) {
		return nil, errors.New("the time at which the workers stopped is in the future; check its zone")
	}
	state, err := s.table.Restore(ctx)
	if err != nil {
		return nil, err
	}
	if !state.Backup.Equal(gap.Backup.Truncate(time.Millisecond)) {
		state.Began = time.Now()
	}
	state.Backup, state.Until, state.Unfinished = gap.Backup, gap.Until(), true
	if err := s.table.Commit(ctx, []table.Write{s.table.PutRestore(state)}); err != nil {
		return nil, err
	}
	for _, open := range []string{table.Pending, table.Scheduled, table.Dead} {
		effects, _, err := ops.Take(s.table.Effects(ctx, open), 0)
		if err != nil {
			return held, err
		}
		for _, e := range effects {
			next, changed := distrust(e, state, readOnly)
			if !changed {
				continue
			}
			if err := s.table.Swap(ctx, e.Token, next); err != nil {
				return held, fmt.Errorf("hold effect %s: %w; stop every worker, and run this again", e.ID, err)
			}
			if next.State == table.Uncertain {
				held = append(held, ops.ViewEffect(next))
			}
		}
	}
	return held, nil
}

// distrust returns what an effect that is open in the backup must become, since it may have been carried out in
// the gap. A call to a receiver stays as it is: it goes again under the same key, as after any lost reply.
func distrust(e table.Effect, r table.Restore, readOnly []string) (next table.Effect, changed bool) {
	if e.Closed() || e.State == table.Uncertain || e.Opened.After(r.Began) {
		return e, false
	}
	next = e
	// Whatever followed from a task or a timer may have been sent too.
	next.Backfill = e.Backfill || e.IsTask() || e.IsTimer() && e.Due.Before(r.Until)
	if e.AtMostOnce && !e.IsTask() || e.IsTask() && e.Outcome == "" && !slices.Contains(readOnly, strings.TrimPrefix(e.Address, event.Task+":")) {
		next.State, next.Error = table.Uncertain, "the table was restored from a backup, and this may have been done since"
		next.AtMostOnce, next.InDoubt, next.RepeatUntil, next.Due = true, true, time.Time{}, time.Now()
		if e.IsTask() {
			next.RepeatUntil = time.Now().Add(taskRetryWindow)
		}
		next = next.Noted(table.Note{What: table.Uncertain, Detail: next.Error, Operator: true})
	}
	next.Token, next.HeldUntil = table.NewToken(), time.Time{}
	return next, next.State != e.State || next.Backfill != e.Backfill
}
