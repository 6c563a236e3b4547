package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/hookonce/hookonce/internal/table"
)

// A page is small, because its transaction makes the spends of every owner in it wait.
const (
	maxPageRecords = 100
	maxPageBytes   = 1 << 20
)

// pages reads all of a stack's records, a page at a time.
func (db *DB) pages(ctx context.Context, stack string) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		var page []Record
		size := 0
		for r, err := range table.New(db.aws, stack).AllRecords(ctx) {
			if err != nil {
				yield(nil, err)
				return
			}
			page, size = append(page, fromTable(r)), size+len(r.Data)
			if len(page) == maxPageRecords || size > maxPageBytes {
				if !yield(page, nil) {
					return
				}
				page, size = nil, 0
			}
		}
		if len(page) > 0 {
			yield(page, nil)
		}
	}
}

const maxRefusalsNamed = 5

// Sync creates or upgrades the schema, and copies the present state of every record in a stack. It
// inserts no facts. It is safe beside running workers, and can be stopped and run again. A record that
// the database refuses, as a trigger might, is reported once all others are copied. If progress is not
// nil, it is called with the number copied so far.
func (db *DB) Sync(ctx context.Context, stack string, progress func(copied int)) error {
	if err := table.New(db.aws, stack).Check(ctx); err != nil {
		return err
	}
	if err := db.Migrate(ctx); err != nil {
		return err
	}
	var refusals []error
	read, refused := 0, 0
	for page, err := range db.pages(ctx, stack) {
		if err != nil {
			return err
		}
		failures, err := db.putPage(ctx, page)
		if err != nil {
			return fmt.Errorf("copy the records: %w", err)
		}
		read, refused = read+len(page), refused+len(failures)
		refusals = append(refusals, failures[:min(len(failures), maxRefusalsNamed-len(refusals))]...)
		if progress != nil {
			progress(read - refused)
		}
	}
	if refused > 0 {
		return fmt.Errorf("the database refused %d of %d records; mend the cause and sync again: %w", refused, read, errors.Join(refusals...))
	}
	return db.write(ctx, statement{sql: `UPDATE hookonce.ledger SET synced = true WHERE NOT synced`})
}

// putPage falls back on one transaction for each record if the database refuses the page.
func (db *DB) putPage(ctx context.Context, page []Record) (refusals []error, err error) {
	if err := db.put(ctx, page...); !isRefusal(err) {
		return nil, err
	}
	for _, r := range page {
		if err := db.put(ctx, r); isRefusal(err) {
			refusals = append(refusals, fmt.Errorf("%s %s: %w", r.Kind, r.ID, err))
		} else if err != nil {
			return nil, err
		}
	}
	return refusals, nil
}

func (db *DB) put(ctx context.Context, records ...Record) error {
	rows, err := putRecords(records, false)
	if err != nil {
		return err
	}
	return db.write(ctx, rows)
}
