package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/table"
)

// Difference is a record that the database lacks or holds in another state, or a row that has no record.
type Difference struct {
	Kind, ID string
	// RecordVersion and RowVersion are 0 for the side that has nothing. If they are equal, the row or its
	// grant was edited. Sync mends every difference unless the row has the higher version, which happens
	// after the table was restored or rebuilt.
	RecordVersion, RowVersion int64
}

// allRows is a query for the rows of every kind.
var allRows = func() string {
	parts := []string{"SELECT kind, id, version, data FROM hookonce.records"}
	for _, kind := range kindsWithTables {
		parts = append(parts, fmt.Sprintf("SELECT '%[1]s', id, version, data FROM hookonce.%[1]ss", kind))
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ")"
}()

// Compare calls found for each difference between a stack's records and the database. A change that is
// still on its way shows as a difference, so a caller should pass over versions of the last few minutes.
func (db *DB) Compare(ctx context.Context, stack string, found func(Difference)) error {
	if err := db.Check(ctx); err != nil {
		return err
	}
	// Rows are counted first, so that those which arrive meanwhile do not set off the search for strays.
	rows, err := collect(ctx, db, pgx.RowTo[int], `SELECT count(*) FROM `+allRows+` t`)
	if err != nil {
		return err
	}
	unmatched := rows[0]
	for page, err := range db.pages(ctx, stack) {
		if err != nil {
			return err
		}
		matched, err := db.comparePage(ctx, page, found)
		if err != nil {
			return err
		}
		unmatched -= matched
	}
	if unmatched <= 0 {
		return nil
	}
	return db.findStrayRows(ctx, table.New(db.aws, stack), found)
}

// comparePage returns how many of the records have a row.
func (db *DB) comparePage(ctx context.Context, page []Record, found func(Difference)) (matched int, err error) {
	encoded, err := encodeRecords(page)
	if err != nil {
		return 0, err
	}
	type comparison struct {
		Difference
		Same bool
	}
	comparisons, err := collect(ctx, db, pgx.RowToStructByPos[comparison], `
		SELECT r.kind, r.id, r.version, coalesce(t.version, 0),
		       t.data IS NOT DISTINCT FROM r.data AND (
		         r.kind NOT IN ('payment', 'invoice', 'checkout') OR
		         coalesce(hookonce.as_bigint(r.data#>'{grant,credits}'), 0) = coalesce((SELECT credits FROM hookonce.grants WHERE id = r.id), 0))
		FROM jsonb_to_recordset($1::jsonb) AS r (kind text, id text, version bigint, data jsonb)
		LEFT JOIN LATERAL (SELECT * FROM `+allRows+` t WHERE t.kind = r.kind AND t.id = r.id LIMIT 1) t ON true`, encoded)
	for _, c := range comparisons {
		if c.RowVersion > 0 {
			matched++
		}
		if !c.Same {
			found(c.Difference)
		}
	}
	return matched, err
}

// findStrayRows looks up the record of every row, and reports the rows that have none.
func (db *DB) findStrayRows(ctx context.Context, records *table.Table, found func(Difference)) error {
	for last := (Difference{}); ; {
		rows, err := collect(ctx, db, pgx.RowToStructByPos[Difference], `
			SELECT v.kind, v.id, 0, v.version FROM hookonce.versions v
			WHERE (v.kind, v.id) > ($1, $2) AND strpos(v.id, U&'\FFFD') = 0
			  AND EXISTS (SELECT FROM `+allRows+` t WHERE t.kind = v.kind AND t.id = v.id OFFSET 0)
			ORDER BY v.kind, v.id LIMIT $3`, last.Kind, last.ID, maxPageRecords)
		if err != nil || len(rows) == 0 {
			return err
		}
		var reads errgroup.Group
		for i := range rows {
			reads.Go(func() error {
				r, err := records.Record(ctx, rows[i].Kind, rows[i].ID)
				rows[i].RecordVersion = r.LastChange()
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for _, last = range rows {
			if last.RecordVersion == 0 {
				found(last)
			}
		}
	}
}

// collect returns all the rows of a query.
func collect[T any](ctx context.Context, db *DB, scan pgx.RowToFunc[T], query string, args ...any) (all []T, err error) {
	err = db.withConn(ctx, func(conn *pgx.Conn) error {
		rows, err := conn.Query(ctx, query, args...)
		if err == nil {
			all, err = pgx.CollectRows(rows, scan)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the database: %w", err)
	}
	return all, nil
}
