package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

var (
	databaseKills = figure{"Kills of PostgreSQL", "%.0f"}
	spendsMade    = figure{"Spends that succeeded meanwhile", "%.0f"}
	wrongRows     = figure{"Rows of `payments` missing or wrong", "%.0f"}
	wrongLedger   = figure{"Balances that are not what was bought less what was spent", "%.0f"}
	wrongTriggers = figure{"Orders that the trigger on `facts` missed or made twice", "%.0f"}
)

var withDatabase = setup{sinks: sinks(recordSink, databaseSink)}

// database is a PostgreSQL server with default settings and hookonce's schema.
type database struct {
	*pgxpool.Pool
	server *pgtest.Server
}

func openDatabase(ctx context.Context, t *trial) (database, error) {
	server, err := pgtest.Start(ctx)
	if err != nil {
		return database{}, err
	}
	pool, err := pgxpool.New(ctx, server.URL)
	if err != nil {
		return database{}, errors.Join(err, server.Close())
	}
	t.cleanups = append(t.cleanups, pool.Close, func() { _ = server.Close() })
	t.set("HOOKONCE_DATABASE_URL", server.URL)
	if said, err := t.connect(t.stack.(*hookonce).command("sync")).CombinedOutput(); err != nil {
		return database{}, fmt.Errorf("hookonce sync: %w: %s", err, said)
	}
	return database{pool, server}, nil
}

// orderTrigger has no guard of its own, so a fact that came twice would leave two orders.
const orderTrigger = `
CREATE TABLE orders (payment text);
CREATE FUNCTION place_order() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO public.orders VALUES (NEW.record); RETURN NULL; END $$;
CREATE TRIGGER place_order AFTER INSERT ON hookonce.facts
FOR EACH ROW WHEN (NEW.type = 'billing:payment.paid') EXECUTE FUNCTION place_order();`

// databaseSink is the user's PostgreSQL. A payment has arrived once the trigger has made its order.
func databaseSink(ctx context.Context, t *trial) (sink, error) {
	db, err := openDatabase(ctx, t)
	if err != nil {
		return sink{}, err
	}
	var orders int
	var latest time.Time
	arrived := func() (int, time.Time) {
		var n int
		if db.QueryRow(ctx, "SELECT count(*) FROM orders").Scan(&n) == nil && n > orders {
			orders, latest = n, time.Now()
		}
		return orders, latest
	}
	_, err = db.Exec(ctx, orderTrigger)
	return sink{arrived: arrived, audit: db.audit, disturb: db.spendAndCrash}, err
}

func (db database) audit(ctx context.Context, payments []payment, found figures) error {
	want, once := booksOf(payments), map[string]int64{}
	for _, p := range payments {
		once[p.id] = 1
	}
	for _, check := range []struct {
		figure
		want  map[string]int64
		query string
	}{
		{wrongRows, want.amounts, "SELECT id, amount FROM hookonce.payments"},
		{wrongTriggers, once, "SELECT payment, count(*) FROM orders GROUP BY payment"},
		{wrongLedger, want.balances, `SELECT owner, balance + (SELECT coalesce(sum(amount), 0)::bigint FROM hookonce.spends s WHERE s.owner = b.owner)
			FROM hookonce.balances b`},
	} {
		var key string
		var value int64
		got := map[string]int64{}
		rows, _ := db.Query(ctx, check.query) // ForEachRow returns the error
		if _, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error { got[key] = value; return nil }); err != nil {
			return err
		}
		found[check.figure] += differences(check.want, got)
	}
	return nil
}

// spendAndCrash spends beside the worker's grants, kills the server in the midst of that, and starts it again.
func (db database) spendAndCrash(ctx context.Context, counts figures) error {
	const spend = `SELECT ok FROM (SELECT owner FROM hookonce.grants ORDER BY random() LIMIT 1) g, hookonce.spend(g.owner, 1, gen_random_uuid()::text)`
	spent := make(chan float64)
	go func() {
		n := 0.0
		for {
			var ok bool
			if err := db.QueryRow(ctx, spend).Scan(&ok); err != nil && !errors.Is(err, pgx.ErrNoRows) {
				spent <- n
				return
			} else if ok {
				n++
			}
			time.Sleep(2 * time.Millisecond)
		}
	}()
	_ = backoff.Sleep(ctx, 300*time.Millisecond)
	db.server.Kill()
	counts[spendsMade] += <-spent
	counts[databaseKills]++
	db.Reset()
	return db.server.Restart(ctx)
}
