package table

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"
)

// These reads tell operators what is open. An outage can leave any number of items open, so each read has a bound.
const (
	// MaxCount is where Backlog stops counting.
	MaxCount = 10_000
	// lineSample is how many keys a sample takes from each line of waiting effects in each shard.
	lineSample = 500
)

// Backlog counts what waits for an operator, each up to MaxCount.
type Backlog struct {
	EventsFailed, EventsRetrying, EffectsDead, EffectsUncertain, Alerts int
}

// Backlog takes the kind of the records that are alerts.
func (t *Table) Backlog(ctx context.Context, alertKind string) (b Backlog, err error) {
	var reads errgroup.Group
	for list, total := range map[string]*int{
		eventList(Failed): &b.EventsFailed, eventList(Retrying): &b.EventsRetrying,
		effectList(Dead): &b.EffectsDead, effectList(Uncertain): &b.EffectsUncertain, recordList(alertKind): &b.Alerts,
	} {
		reads.Go(func() (err error) { *total, err = t.count(ctx, list, MaxCount); return err })
	}
	err = reads.Wait()
	return b, err
}

// SamplePending returns the pending effects by lane. Of a long lane it has only those that are due first, and
// that lane is then in partial.
func (t *Table) SamplePending(ctx context.Context) (lanes map[string][]Waiting, partial map[string]bool, err error) {
	keys, partial, err := t.waitingKeys(ctx, shardCursors(listIndex, effectList(Pending), true), lineSample)
	if err != nil {
		return nil, nil, err
	}
	lanes = map[string][]Waiting{}
	for _, key := range keys {
		w, err := readWaiting(text(key, listIndex.sort))
		if err != nil {
			return nil, nil, err
		}
		lanes[w.Lane] = append(lanes[w.Lane], w)
	}
	return lanes, partial, nil
}

// waitingKeys reads up to perLine keys of each line under each cursor, and skips the rest of a longer line, whose
// lane is then in partial. See waitingLine for what a line is.
func (t *Table) waitingKeys(ctx context.Context, cursors []*cursor, perLine int) (keys []item, partial map[string]bool, err error) {
	partial = map[string]bool{}
	for _, c := range cursors {
		line, taken := "", 0
		for !c.last {
			c.size = min(perLine-taken, maxPage-1) + 1 // one more shows whether the line goes on
			if err := t.turn(ctx, c); err != nil {
				return nil, nil, err
			}
			for _, key := range c.page {
				if this, _, _ := strings.Cut(text(key, listIndex.sort), "#"); this != line {
					line, taken = this, 0
				}
				if taken == perLine {
					partial[strings.TrimSuffix(line, untriedMark)] = true
					c.skipLine(line)
					taken = 0
					break
				}
				keys = append(keys, key)
				taken++
			}
		}
	}
	return keys, partial, nil
}

// skipLine makes the cursor's next page begin beyond all positions that start with "LINE#".
func (c *cursor) skipLine(line string) {
	c.after, c.last = line+"#", false
	if c.ascending {
		c.after = line + "$" // "$" sorts after "#"
	}
}
