package table

import (
	"context"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Position is an item's place in a list that has the newest first. A listing yields the items that are older, and of
// those with the same time the ones with a smaller ID. From the zero Position it yields all.
type Position struct {
	Time time.Time
	ID   string
}

func (p Position) sortKey() string {
	if p.Time.IsZero() {
		return p.ID
	}
	return sortable(p.Time) + "#" + p.ID
}

func newestFirst(in index, list, from string) []*cursor {
	cursors := shardCursors(in, list, false)
	for _, c := range cursors {
		c.after = from
	}
	return cursors
}

// ClaimsFrom lists the events in any of the states whose payload is still kept, by the time of their claim.
func (t *Table) ClaimsFrom(ctx context.Context, from Position, states ...string) iter.Seq2[Claim, error] {
	var cursors []*cursor
	for _, state := range states {
		cursors = append(cursors, newestFirst(listIndex, eventList(state), from.sortKey())...)
	}
	claimOf := func(pk string) string { return claimPrefix + strings.TrimPrefix(pk, payloadPrefix) }
	return list(ctx, t, cursors, claimOf, readClaim)
}

// RecordsFrom lists the records of one kind by the time of their creation. Those of format 1 come last.
func (t *Table) RecordsFrom(ctx context.Context, from Position, kind string) iter.Seq2[Record, error] {
	return list(ctx, t, newestFirst(listIndex, recordList(kind), recordPosition(from)), strings.Clone, readRecord)
}

// datedMark begins the list position of a record that has a time of creation. It sorts after the bare IDs of format 1.
const datedMark = "~"

func recordPosition(p Position) string {
	if p.Time.IsZero() {
		return p.ID
	}
	return datedMark + p.sortKey()
}

// createdAt is the time in a record's list position, and zero if it has none.
func createdAt(position, id string) time.Time {
	number, _, _ := strings.Cut(strings.TrimPrefix(position, datedMark), "#")
	millis, err := strconv.ParseInt(number, 10, 64)
	if err != nil || position == id {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// EmailsFrom lists the emails to one mailto: address, whatever its case, by the time of their creation.
func (t *Table) EmailsFrom(ctx context.Context, from Position, target string) iter.Seq2[Effect, error] {
	return list(ctx, t, newestFirst(targetIndex, targetList(target), from.sortKey()), strings.Clone, readEffect)
}

// EffectsFrom lists the effects in any of the states by the time of their creation.
//
// The index has pending and scheduled effects by their due time, so to sort them it must first read all their keys.
// With onPartial it reads only those that are due last in each lane, and calls onPartial if that leaves any out.
func (t *Table) EffectsFrom(ctx context.Context, from Position, onPartial func(), states ...string) iter.Seq2[Effect, error] {
	perLine := math.MaxInt
	if onPartial != nil {
		perLine = lineSample
	}
	return func(yield func(Effect, error) bool) {
		var cursors []*cursor
		for _, state := range states {
			if !(Effect{State: state}).Waits() {
				cursors = append(cursors, newestFirst(listIndex, effectList(state), from.sortKey())...)
				continue
			}
			keys, partial, err := t.waitingKeys(ctx, shardCursors(listIndex, effectList(state), false), perLine)
			if err != nil {
				yield(Effect{}, err)
				return
			}
			if len(partial) > 0 {
				onPartial()
			}
			cursors = append(cursors, byCreation(keys, from.sortKey()))
		}
		list(ctx, t, cursors, strings.Clone, readEffect)(yield)
	}
}

// byCreation returns a cursor whose only page has the keys of waiting effects, newest first.
func byCreation(keys []item, from string) *cursor {
	sorted := &cursor{index: listIndex, last: true}
	for _, key := range keys {
		// LINE#DUE#CREATED#ID becomes CREATED#ID, as the other states have it.
		parts := strings.SplitN(text(key, listIndex.sort), "#", 3)
		if position := parts[len(parts)-1]; from == "" || position < from {
			key[listIndex.sort] = str(position)
			sorted.page = append(sorted.page, key)
		}
	}
	slices.SortFunc(sorted.page, func(a, b item) int { return strings.Compare(text(b, listIndex.sort), text(a, listIndex.sort)) })
	return sorted
}
