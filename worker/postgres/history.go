package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Waiting counts the grants that are history and cannot be spent yet. A purchase from before the schema,
// or a backfilled one, may have been spent in an older ledger, so it waits for SetOpenings or NothingSpent.
type Waiting struct {
	Grants, Owners int
}

// Waiting returns how much history waits.
func (db *DB) Waiting(ctx context.Context) (Waiting, error) {
	rows, err := collect(ctx, db, pgx.RowToStructByPos[Waiting],
		`SELECT count(*), count(DISTINCT owner) FROM hookonce.grants WHERE waiting AND credits > 0`)
	if err != nil {
		return Waiting{}, err
	}
	return rows[0], nil
}

// Opening is what an owner has left in the ledger that hookonce replaces.
type Opening struct {
	// Owner is the application's ID, or a Stripe customer's.
	Owner   string `json:"owner"`
	Balance int64  `json:"balance"`
}

// SetOpenings makes each owner's history count for exactly the given balance, in one transaction.
// Purchases that are not history come on top, and the history of other owners goes on waiting. A
// second call with the same balance changes nothing, and one with another balance corrects the first.
func (db *DB) SetOpenings(ctx context.Context, openings []Opening) error {
	err := db.transact(ctx, func(tx pgx.Tx) error {
		for chunk := range slices.Chunk(openings, 1000) {
			encoded, err := json.Marshal(chunk)
			if err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, `
				SELECT hookonce.open_balance(owner, balance) FROM jsonb_to_recordset($1::jsonb) AS r (owner text, balance bigint)`,
				storable(encoded)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("set the opening balances: %w", err)
	}
	return nil
}

// OpenedWithNewPurchases counts the owners who have an opening balance and have bought credits since the schema
// was made. An old ledger that was still running may have counted those purchases too.
func (db *DB) OpenedWithNewPurchases(ctx context.Context) (int, error) {
	rows, err := collect(ctx, db, pgx.RowTo[int], `
		SELECT count(DISTINCT g.owner)
		FROM hookonce.openings o
		LEFT JOIN hookonce.customers c ON c.id = o.granted_to
		JOIN hookonce.grants g ON g.owner = coalesce(c.owner, o.granted_to)
		WHERE g.credits > 0 AND g.spent_before IS NULL`)
	if err != nil {
		return 0, err
	}
	return rows[0], nil
}

// NothingSpent makes the history that waits count in full. A purchase from before its owner's opening
// balance was given is part of that balance, and adds nothing.
func (db *DB) NothingSpent(ctx context.Context) error {
	err := db.transact(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT hookonce.open_unspent(owner) FROM (SELECT DISTINCT owner FROM hookonce.grants WHERE waiting) waiting`)
		return err
	})
	if err != nil {
		return fmt.Errorf("make the history count: %w", err)
	}
	return nil
}
