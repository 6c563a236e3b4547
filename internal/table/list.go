package table

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"golang.org/x/sync/errgroup"
)

// Listings read keys from an index, which may lag by a moment, and then the items themselves.
// Their pages start small and grow, so a caller that stops early pays only for what it took.
const (
	firstPage = 16
	maxPage   = 1024
)

type index struct{ name, partition, sort string }

var (
	listIndex   = index{"list", "lk", "ls"}
	targetIndex = index{"target", "tk", "ts"}
)

// Claims lists the events in any of the states whose payload is still kept, last claimed first.
func (t *Table) Claims(ctx context.Context, states ...string) iter.Seq2[Claim, error] {
	return t.ClaimsFrom(ctx, Position{}, states...)
}

// Records lists the records of one kind, oldest first. Those that format 1 created come before all others, by ID.
func (t *Table) Records(ctx context.Context, kind string) iter.Seq2[Record, error] {
	return list(ctx, t, shardCursors(listIndex, recordList(kind), true), strings.Clone, readRecord)
}

// Effects lists the effects in one state: pending ones by lane and due time, others newest first.
func (t *Table) Effects(ctx context.Context, state string) iter.Seq2[Effect, error] {
	return list(ctx, t, shardCursors(listIndex, effectList(state), state == Pending || state == Scheduled), strings.Clone, readEffect)
}

// EffectsTo lists the emails to one mailto: address, whatever its case, newest first.
func (t *Table) EffectsTo(ctx context.Context, target string) iter.Seq2[Effect, error] {
	return t.EmailsFrom(ctx, Position{}, target)
}

// CountEvents counts the events in a state, however many there are.
func (t *Table) CountEvents(ctx context.Context, state string) (int, error) {
	return t.count(ctx, eventList(state), math.MaxInt)
}

// CountEffects counts the effects in a state, however many there are.
func (t *Table) CountEffects(ctx context.Context, state string) (int, error) {
	return t.count(ctx, effectList(state), math.MaxInt)
}

// count stops at the limit.
func (t *Table) count(ctx context.Context, list string, limit int) (total int, err error) {
	for _, c := range shardCursors(listIndex, list, true) {
		for c.size = maxPage; !c.last && total < limit; total += len(c.page) {
			if err := t.turn(ctx, c); err != nil {
				return 0, err
			}
		}
	}
	return min(total, limit), nil
}

// cursor walks one shard of a list.
type cursor struct {
	index     index
	shard     string
	ascending bool
	after     string
	size      int
	page      []item
	last      bool
}

func shardCursors(in index, list string, ascending bool) []*cursor {
	cursors := make([]*cursor, shards)
	for n := range cursors {
		cursors[n] = &cursor{index: in, shard: shard(list, n), ascending: ascending, size: firstPage}
	}
	return cursors
}

func (c *cursor) position() string { return text(c.page[0], c.index.sort) }

// turn reads the cursor's next page. It resumes by position, which holds even if that item has moved.
func (t *Table) turn(ctx context.Context, c *cursor) error {
	keys := "#shard = :shard"
	names, values := map[string]string{"#shard": c.index.partition}, item{":shard": str(c.shard)}
	if c.after != "" {
		if c.ascending {
			keys += " AND #position > :after"
		} else {
			keys += " AND #position < :after"
		}
		names["#position"], values[":after"] = c.index.sort, str(c.after)
	}
	out, err := t.db.Query(ctx, &dynamodb.QueryInput{
		TableName:                 t.name,
		IndexName:                 &c.index.name,
		KeyConditionExpression:    &keys,
		ExpressionAttributeNames:  names,
		ExpressionAttributeValues: values,
		ScanIndexForward:          &c.ascending,
		Limit:                     aws.Int32(int32(c.size)), //nolint:gosec // a page size
	})
	if err != nil {
		return fmt.Errorf("list table %s: %w", *t.name, err)
	}
	c.page, c.size = out.Items, min(4*c.size, maxPage)
	if c.last = len(out.LastEvaluatedKey) == 0 || len(c.page) == 0; !c.last {
		c.after = text(c.page[len(c.page)-1], c.index.sort)
	}
	return nil
}

// merge takes the next n partition keys from the cursors, in order, or fewer at their end.
func (t *Table) merge(ctx context.Context, cursors []*cursor, n int) (pks []string, err error) {
	for len(pks) < n {
		var turns errgroup.Group
		for _, c := range cursors {
			if len(c.page) == 0 && !c.last {
				turns.Go(func() error { return t.turn(ctx, c) })
			}
		}
		if err := turns.Wait(); err != nil {
			return nil, err
		}
		var next *cursor
		for _, c := range cursors {
			if len(c.page) > 0 && (next == nil || (c.position() < next.position()) == c.ascending) {
				next = c
			}
		}
		if next == nil {
			break
		}
		pks, next.page = append(pks, text(next.page[0], "pk")), next.page[1:]
	}
	return pks, nil
}

// list yields the item that pkOf names for each key under the cursors. An error is its last element.
func list[T any](ctx context.Context, t *Table, cursors []*cursor, pkOf func(string) string, decode func(item) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for n := firstPage; ; n = maxReadKeys {
			pks, err := t.merge(ctx, cursors, n)
			if err != nil {
				yield(none, err)
			}
			if len(pks) == 0 {
				return
			}
			for i, pk := range pks {
				pks[i] = pkOf(pk)
			}
			results, err := t.read(ctx, pks)
			if err != nil {
				yield(none, err)
				return
			}
			for _, r := range results {
				if r.Err != nil {
					yield(none, r.Err)
					return
				}
				if r.Value != nil && !isTombstone(r.Value) && !yield(decode(r.Value), nil) {
					return
				}
			}
		}
	}
}
