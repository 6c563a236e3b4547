package sqlguard_test

import (
	"database/sql"
	"fmt"
	"io"
	"log"
	"net/http"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hookonce/hookonce/dedupe/sqlguard"
)

var (
	db            *sql.DB
	signingSecret string
)

// A receiver verifies the call, then stores it once however often it comes.
func Example() {
	guard := sqlguard.PostgreSQL(db)
	verifier, err := standardwebhooks.NewWebhook(signingSecret)
	if err != nil {
		log.Fatal(err)
	}

	http.HandleFunc("POST /hookonce", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil || verifier.Verify(body, r.Header) != nil {
			http.Error(w, "the call does not verify", http.StatusBadRequest)
			return
		}
		_, err = guard.Once(r.Context(), r.Header.Get("webhook-id"), func(tx *sql.Tx) error {
			_, err := tx.ExecContext(r.Context(), `INSERT INTO orders (fact) VALUES ($1)`, string(body))
			return err
		})
		if err != nil {
			log.Print(err)
			http.Error(w, "try again", http.StatusInternalServerError)
		}
	})
}

func ExampleGuard_Schema() {
	fmt.Println(sqlguard.PostgreSQL(db).Schema())
	// Output:
	// CREATE TABLE IF NOT EXISTS hookonce_guard (
	//   idempotency_key text PRIMARY KEY,
	//   applied_at timestamptz NOT NULL DEFAULT now()
	// )
}
