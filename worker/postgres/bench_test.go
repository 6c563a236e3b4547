package postgres

import (
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/jackc/pgx/v5"

	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

// BenchmarkSpend times one client's committed statements, on a server with default settings.
func BenchmarkSpend(b *testing.B) {
	server, err := pgtest.Start(b.Context())
	pgtest.Require(b, err)
	b.Cleanup(func() { pgtest.Require(b, server.Close()) })
	r := emptyRig(b, server.URL, aws.Config{})
	r.must(r.db.Migrate(b.Context()))
	r.put(payment("pi_1", "new", 1e12), payment("pi_2", "old", 1e12))
	r.exec(`
		CREATE TABLE bare (owner text PRIMARY KEY, balance bigint NOT NULL);
		INSERT INTO bare VALUES ('new', 1e12);
		INSERT INTO hookonce.spends SELECT 'old', 'earlier-' || n, 1, 0, now() FROM generate_series(1, 100000) n;
		UPDATE hookonce.grants SET drawn = 100000 WHERE owner = 'old'`)
	conn, err := pgx.Connect(b.Context(), server.URL)
	r.must(err)
	defer conn.Close(b.Context())

	keys := 0
	for _, c := range []struct{ name, sql string }{
		{"bare UPDATE", "UPDATE bare SET balance = balance - 1 WHERE owner = 'new' AND balance >= 1 RETURNING $1::text <> ''"},
		{"new owner", "SELECT ok FROM hookonce.spend('new', 1, $1)"},
		{"after 100000 spends", "SELECT ok FROM hookonce.spend('old', 1, $1)"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				keys++
				var ok bool
				if err := conn.QueryRow(b.Context(), c.sql, strconv.Itoa(keys)).Scan(&ok); err != nil || !ok {
					b.Fatal(ok, err)
				}
			}
		})
	}
}
