package table

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Effects that wait are listed at "LINE#DUE#CREATED#ID". Each lane has two lines, so that a sweep
// finds its untried effects however many others are overdue. All scheduled timers stand in one line.
const (
	untriedMark = "!"
	timerLine   = "timers" + untriedMark
)

func waitingLine(e Effect) string {
	switch {
	case e.State == Scheduled:
		return timerLine
	case e.Failures == 0:
		return e.LaneID() + untriedMark
	default:
		return e.LaneID()
	}
}

// Waiting is what the index knows of a pending or scheduled effect.
type Waiting struct {
	ID, Lane string
	// Untried says that no attempt has failed since a commit or an operator made the effect pending.
	Untried      bool
	Due, Created time.Time
}

func readWaiting(position string) (Waiting, error) {
	parts := strings.Split(position, "#")
	if len(parts) != 4 {
		return Waiting{}, fmt.Errorf("pending effect %q has an unknown format: upgrade hookonce", position)
	}
	lane, untried := strings.CutSuffix(parts[0], untriedMark)
	due, dueErr := strconv.ParseInt(parts[1], 10, 64)
	created, createdErr := strconv.ParseInt(parts[2], 10, 64)
	w := Waiting{ID: parts[3], Lane: lane, Untried: untried, Due: time.UnixMilli(due), Created: time.UnixMilli(created)}
	if parts[0] == timerLine {
		w.Created = w.Due // a timer does not age before it is due
	}
	return w, errors.Join(dueErr, createdErr)
}

// NextDue visits the head of each line in each shard: up to perLine effects that are due, and the
// first that is not. Of a longer line of untried effects it also visits the last few that fell
// due. Its cost grows with the number of lanes, and not with any lane's backlog.
func (t *Table) NextDue(ctx context.Context, now time.Time, perLine int, visit func(Waiting)) error {
	for _, state := range []string{Pending, Scheduled} {
		for _, c := range shardCursors(listIndex, effectList(state), true) {
			if state == Scheduled {
				c.size = 1
			}
			if err := t.visitLines(ctx, c, now, perLine, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) visitLines(ctx context.Context, c *cursor, now time.Time, perLine int, visit func(Waiting)) error {
	for line, seen, done := "", 0, false; !c.last; {
		if err := t.turn(ctx, c); err != nil {
			return err
		}
		for _, key := range c.page {
			position := text(key, listIndex.sort)
			w, err := readWaiting(position)
			if err != nil {
				return err
			}
			if this, _, _ := strings.Cut(position, "#"); this != line {
				line, seen, done = this, 0, false
			}
			if done {
				continue
			}
			visit(w)
			seen++
			done = w.Due.After(now) || seen == perLine
			if seen == perLine && w.Untried {
				if err := t.visitLatest(ctx, c.shard, line, now, visit); err != nil {
					return err
				}
			}
		}
		c.size = min(c.size, max(perLine-seen, 1))
		if done {
			c.after, c.size, c.last = line+"$", firstPage, c.last || line == timerLine // "$" sorts after "#"
		}
	}
	return nil
}

func (t *Table) visitLatest(ctx context.Context, shard, line string, now time.Time, visit func(Waiting)) error {
	c := &cursor{index: listIndex, shard: shard, after: line + "#" + sortable(now) + "$", size: firstPage}
	if err := t.turn(ctx, c); err != nil {
		return err
	}
	for _, key := range c.page {
		if position := text(key, listIndex.sort); strings.HasPrefix(position, line+"#") {
			w, err := readWaiting(position)
			if err != nil {
				return err
			}
			visit(w)
		}
	}
	return nil
}
