package table

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/event"
)

// Page is a part of the table, in no order.
type Page struct {
	// Items counts the page's items of every kind, and Format1 those that 0.1 wrote.
	Items, Format1 int

	Payloads       []event.Event
	Records        []Record
	Format1Effects []Effect
	// Next is where the following page begins. It is empty after the last.
	Next string
}

// Scan reads a page of at most limit items. It begins at from, which is empty for the first page.
func (t *Table) Scan(ctx context.Context, from string, limit int32) (Page, error) {
	in := &dynamodb.ScanInput{TableName: t.name, ConsistentRead: aws.Bool(true), Limit: &limit}
	if from != "" {
		in.ExclusiveStartKey = item{"pk": str(from)}
	}
	out, err := t.db.Scan(ctx, in)
	if err != nil {
		return Page{}, fmt.Errorf("scan table %s: %w", *t.name, err)
	}
	page := Page{Items: len(out.Items), Next: text(out.LastEvaluatedKey, "pk")}
	for _, it := range out.Items {
		if err := page.add(it); err != nil {
			return Page{}, err
		}
	}
	return page, nil
}

func (p *Page) add(it item) error {
	if it["v"] == nil {
		return nil // a handler's own item
	}
	if err := checkFormat(it); err != nil {
		return err
	}
	format1 := number(it, "v") == 1
	if format1 {
		p.Format1++
	}
	switch pk := text(it, "pk"); {
	case strings.HasPrefix(pk, payloadPrefix):
		e, err := readPayload(it)
		p.Payloads = append(p.Payloads, e)
		return err
	case strings.HasPrefix(pk, recordList("")):
		p.Records = append(p.Records, readRecord(it))
	case strings.HasPrefix(pk, effectPrefix) && format1:
		p.Format1Effects = append(p.Format1Effects, readEffect(it))
	}
	return nil
}

// HoldsFormat1 reports whether 0.1 wrote an event or an effect that is still kept, or created a record of one of the
// kinds. It reads only the start of each list, which is where the oldest items stand.
func (t *Table) HoldsFormat1(ctx context.Context, kinds ...string) (bool, error) {
	var lists []string
	for _, kind := range kinds {
		lists = append(lists, recordList(kind))
	}
	for _, state := range []string{Applied, Unhandled, Failed, Dismissed} {
		lists = append(lists, eventList(state))
	}
	for _, state := range []string{Pending, Sent, Dead, Uncertain, Dismissed} {
		lists = append(lists, effectList(state))
	}
	var (
		calls errgroup.Group
		found atomic.Bool
	)
	for _, name := range lists {
		calls.Go(func() error {
			old, err := t.beginsInFormat1(ctx, name)
			found.CompareAndSwap(false, old)
			return err
		})
	}
	err := calls.Wait()
	return found.Load(), err
}

// beginsInFormat1 also recognises a record or an effect that has been rewritten in a later format.
func (t *Table) beginsInFormat1(ctx context.Context, name string) (bool, error) {
	for it, err := range list(ctx, t, shardCursors(listIndex, name, true), strings.Clone, maps.Clone[item]) {
		switch pk := text(it, "pk"); {
		case strings.HasPrefix(pk, recordList("")):
			return readRecord(it).Created.IsZero(), nil
		case strings.HasPrefix(pk, effectPrefix) && number(it, "v") != 1:
			it, err = t.get(ctx, claimPrefix+text(it, "event"))
		}
		return number(it, "v") == 1, err
	}
	return false, nil
}

// Migration is how far `hookonce migrate` has come.
type Migration struct {
	// Next is the page to go on with, and Items counts what came before it.
	Next  string
	Items int
	Done  bool
}

const migrationKey = "stack#migration"

// Migration returns the zero value if none was begun.
func (t *Table) Migration(ctx context.Context) (Migration, error) {
	it, err := t.get(ctx, migrationKey)
	return Migration{Next: text(it, "next"), Items: int(number(it, "items")), Done: flag(it, "done")}, err
}

// PutMigration notes the progress of a migration.
func (t *Table) PutMigration(m Migration) Write {
	it := newItem(migrationKey)
	it["items"] = num(int64(m.Items))
	setText(it, "next", m.Next)
	setFlag(it, "done", m.Done)
	return t.putIf(it, condition{})
}
