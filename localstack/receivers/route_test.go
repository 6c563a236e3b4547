package receivers_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	checkout = "../.."

	signingSecret = "whsec_ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZQ=="
	otherSecret   = "whsec_YW5vdGhlci1hbm90aGVyLWFub3RoZXItYW5vdGhlcg=="
)

// route is an example receiver, running on a database of its own.
type route struct {
	site, url, source string
	db                *sql.DB
}

// startRoute applies an example's schema and runs the server that serve prepares for a port.
func startRoute(t *testing.T, example string, serve func(port string) *exec.Cmd) route {
	t.Helper()
	source, port := startPostgreSQL(t), freePort(t)
	db := open(t, "pgx", source)
	execute(t, db, string(read(t, checkout, "examples", example, "schema.sql")))
	server := serve(port)
	server.Env = append(server.Environ(), "DATABASE_URL="+source, "HOOKONCE_SIGNING_SECRET="+signingSecret)
	start(t, server)
	awaitPort(t, port)
	site := "http://127.0.0.1:" + port
	return route{site: site, url: site + "/api/hookonce", source: source, db: db}
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

func awaitPort(t *testing.T, port string) {
	t.Helper()
	eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

type fact struct {
	ID      string         `json:"id"`
	Type    string         `json:"type"`
	Version int            `json:"version"`
	Data    map[string]any `json:"data"`
}

func paid() fact {
	return fact{"fx_" + rand.Text(), "billing:checkout.paid", 1, map[string]any{"id": "cs_1", "amount_total": 1900, "currency": "eur"}}
}

// changed describes a subscription whose version, a time in milliseconds, rises with its seats.
func changed(seats int) fact {
	version := 1_800_000_000_000 + seats
	return fact{"fx_" + rand.Text(), "billing:subscription.changed", version, map[string]any{"id": "sub_1", "status": "active", "seats": seats}}
}

// delivery is how a fact is sent. The zero value is how hookonce sends it.
type delivery struct {
	secret, routedAs string
	age              time.Duration
}

func (r route) call(t *testing.T, f fact, d delivery) (status int, err error) {
	t.Helper()
	signedAt := time.Now().Add(-d.age)
	body, err := json.Marshal(f)
	if err != nil {
		return 0, err
	}
	signer, err := standardwebhooks.NewWebhook(cmp.Or(d.secret, signingSecret))
	if err != nil {
		return 0, err
	}
	signature, err := signer.Sign(f.ID, signedAt, body)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Hookonce-Type", cmp.Or(d.routedAs, f.Type))
	request.Header.Set("Webhook-Id", f.ID)
	request.Header.Set("Webhook-Timestamp", strconv.FormatInt(signedAt.Unix(), 10))
	request.Header.Set("Webhook-Signature", signature)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func (r route) wantStatus(t *testing.T, f fact, want int) {
	t.Helper()
	if status, err := r.call(t, f, delivery{}); status != want || err != nil {
		t.Errorf("the route answered %d, %v; want %d", status, err, want)
	}
}

func (r route) wantNumber(t *testing.T, query string, want int) {
	t.Helper()
	if got := number(t, r.db, query); got != want {
		t.Errorf("%s: got %d, want %d", query, got, want)
	}
}

func (r route) awaitNumber(t *testing.T, query string, want int) {
	t.Helper()
	eventually(t, func() error {
		if got := number(t, r.db, query); got != want {
			return fmt.Errorf("%s: got %d, want %d", query, got, want)
		}
		return nil
	})
}

// testRoute holds a receiver to what docs/receiving.md asks of one.
func testRoute(t *testing.T, r route) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, route){
		"32 copies at once make one order":   copiesMakeOneOrder,
		"forged and stale calls are refused": forgeriesAreRefused,
		"what is ignored leaves no key":      ignoredCallsLeaveNoKey,
		"failed work leaves no key":          failedWorkLeavesNoKey,
		"an older fact is ignored":           olderFactIsIgnored,
		"an older fact is ignored in a race": olderFactIsIgnoredInARace,
	} {
		t.Run(name, func(t *testing.T) {
			execute(t, r.db, "TRUNCATE hookonce_guard, orders, subscriptions")
			test(t, r)
		})
	}
}

func copiesMakeOneOrder(t *testing.T, r route) {
	f := paid()
	var calls sync.WaitGroup
	for range racers {
		calls.Go(func() { r.wantStatus(t, f, http.StatusNoContent) })
	}
	calls.Wait()
	r.wantNumber(t, "SELECT count(*) FROM orders", 1)
}

func forgeriesAreRefused(t *testing.T, r route) {
	for _, d := range []delivery{{secret: otherSecret}, {age: time.Hour}} {
		if status, err := r.call(t, paid(), d); status != http.StatusBadRequest || err != nil {
			t.Errorf("%+v: the route answered %d, %v; want 400", d, status, err)
		}
	}
	r.wantNumber(t, "SELECT count(*) FROM hookonce_guard", 0)
}

func ignoredCallsLeaveNoKey(t *testing.T, r route) {
	other, wrapped := paid(), paid()
	other.Type, wrapped.Type = "billing:payment.paid", "sqs:message"
	r.wantStatus(t, other, http.StatusNoContent)
	for f, d := range map[*fact]delivery{new(paid()): {routedAs: "sqs:message"}, &wrapped: {routedAs: "billing:checkout.paid"}} {
		if status, err := r.call(t, *f, d); status != http.StatusNoContent || err != nil {
			t.Errorf("%s routed as %s: the route answered %d, %v; want 204", f.Type, d.routedAs, status, err)
		}
	}
	r.wantNumber(t, "SELECT count(*) FROM hookonce_guard", 0)
	r.wantNumber(t, "SELECT count(*) FROM orders", 0)
}

func failedWorkLeavesNoKey(t *testing.T, r route) {
	f := paid()
	execute(t, r.db, "ALTER TABLE orders ADD CONSTRAINT closed CHECK (false)")
	r.wantStatus(t, f, http.StatusInternalServerError)
	execute(t, r.db, "ALTER TABLE orders DROP CONSTRAINT closed")
	r.wantStatus(t, f, http.StatusNoContent)
	r.wantNumber(t, "SELECT count(*) FROM orders", 1)
}

func olderFactIsIgnored(t *testing.T, r route) {
	for _, seats := range []int{2, 10, 9, 1} {
		r.wantStatus(t, changed(seats), http.StatusNoContent)
	}
	r.wantNumber(t, "SELECT seats FROM subscriptions", 10)
}

// Both calls start while the row still has one seat, and the older one writes last.
func olderFactIsIgnoredInARace(t *testing.T, r route) {
	r.wantStatus(t, changed(1), http.StatusNoContent)
	holder, err := r.db.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = holder.ExecContext(t.Context(), "SELECT FROM subscriptions FOR UPDATE")
	must(t, err)

	var calls sync.WaitGroup
	for earlier, seats := range []int{3, 2} {
		calls.Go(func() { r.wantStatus(t, changed(seats), http.StatusNoContent) })
		r.awaitNumber(t, "SELECT count(*) FROM pg_locks WHERE NOT granted", earlier+1)
	}
	must(t, holder.Rollback())
	calls.Wait()
	r.wantNumber(t, "SELECT seats FROM subscriptions", 3)
}
