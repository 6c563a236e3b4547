package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/jackc/pgx/v5"

	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type object = map[string]any

// rig is a database with the schema, and the application's own connection to it.
type rig struct {
	tb  testing.TB
	url string
	db  *DB
	app *pgx.Conn
}

func newRig(tb testing.TB) *rig {
	tb.Helper()
	r := emptyRig(tb, pgtest.New(tb), aws.Config{})
	r.must(r.db.Migrate(tb.Context()))
	return r
}

func emptyRig(tb testing.TB, url string, cfg aws.Config) *rig {
	tb.Helper()
	db, err := Open(cfg, Config{URL: url})
	r := &rig{tb: tb, url: url, db: db}
	r.must(err)
	tb.Cleanup(db.Close)
	r.app = r.connect()
	return r
}

func (r *rig) must(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *rig) connect() *pgx.Conn {
	r.tb.Helper()
	conn, err := pgx.Connect(r.tb.Context(), r.url+"&default_query_exec_mode=exec")
	r.must(err)
	r.tb.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (r *rig) exec(sql string) {
	r.tb.Helper()
	_, err := r.app.PgConn().Exec(r.tb.Context(), sql).ReadAll()
	r.must(err)
}

// query returns the result as psql would print it: cells joined by spaces, and rows by commas.
func (r *rig) query(sql string) string {
	r.tb.Helper()
	result := r.app.PgConn().ExecParams(r.tb.Context(), sql, nil, nil, nil, nil).Read()
	r.must(result.Err)
	rows := make([]string, len(result.Rows))
	for i, cells := range result.Rows {
		rows[i] = strings.Trim(fmt.Sprintf("%s", cells), "[]")
	}
	return strings.Join(rows, ", ")
}

func (r *rig) want(sql, want string) {
	r.tb.Helper()
	if got := r.query(sql); got != want {
		r.tb.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

func (r *rig) wantBalances(want string) {
	r.tb.Helper()
	r.want("SELECT * FROM hookonce.balances ORDER BY owner", want)
}

func (r *rig) wantSpend(owner string, amount int, key, want string) {
	r.tb.Helper()
	r.want(fmt.Sprintf("SELECT * FROM hookonce.spend('%s', %d, '%s')", owner, amount, key), want)
}

func (r *rig) wantError(err error, part string) {
	r.tb.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		r.tb.Errorf("got the error %v, want one with %q", err, part)
	}
}

// put writes one event's records, as a worker does.
func (r *rig) put(records ...Record) {
	r.tb.Helper()
	r.must(patiently(func() error { return r.db.apply(r.tb.Context(), records, nil) }))
}

// patiently repeats a write that gave up on a lock, as the outbox would, so that a slow machine fails no test.
func patiently(write func() error) (err error) {
	for range 30 {
		if err = write(); !hasCode(err, lockNotAvailable) {
			break
		}
	}
	return err
}

var lastVersion atomic.Int64

// record returns a newer version than any before it.
func record(kind, id string, fields object) Record {
	r := Record{Kind: kind, ID: id, Version: lastVersion.Add(1)}
	if fields != nil {
		fields["id"] = id
		r.Data, _ = json.Marshal(fields)
	}
	return r
}

// grant is of a purchase made after the schema. Further fields follow as names and values.
func grant(owner string, credits int64, more ...any) object {
	g := object{"owner": owner, "credits": credits, "granted_at": hoursAhead(1)}
	for i := 0; i < len(more); i += 2 {
		g[more[i].(string)] = more[i+1]
	}
	return g
}

func payment(id, owner string, credits int64, more ...any) Record {
	return record("payment", id, object{"grant": grant(owner, credits, more...)})
}

func customer(id, owner string) Record { return record("customer", id, object{"owner": owner}) }

var began = time.Now()

func hoursAhead(hours int) int64 { return began.Add(time.Duration(hours) * time.Hour).Unix() }
