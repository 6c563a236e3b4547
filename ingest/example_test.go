package ingest_test

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stripe/stripe-go/v76/webhook"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/worker/workertest"
)

// The endpoint is an http.Handler, so it can be part of a server that you already have.
func Example() {
	ctx := context.Background()
	// This runs on the embedded AWS. A program passes the result of the SDK's config.LoadDefaultConfig.
	awsConfig, name, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	endpoint, err := ingest.New(ctx, ingest.Config{AWS: awsConfig, Name: name, StripeSecret: "whsec_ours"})
	if err != nil {
		log.Fatal(err)
	}
	server := http.NewServeMux()
	server.Handle("/hooks/", http.StripPrefix("/hooks", endpoint))

	body := []byte(`{"id": "evt_1", "type": "invoice.paid", "created": 1780000000, "livemode": true}`)
	for _, secret := range []string{"whsec_ours", "whsec_theirs"} {
		signed := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: body, Secret: secret})
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/hooks/stripe", bytes.NewReader(body))
		request.Header.Set("Stripe-Signature", signed.Header)
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, request)
		fmt.Println(secret, answer.Code)
	}
	// Output:
	// whsec_ours 200
	// whsec_theirs 400
}

// warehouse is the door of a sender that proves itself with a token.
type warehouse struct{ token string }

func (warehouse) Source() string { return "warehouse" }

func (w warehouse) Verify(r *http.Request, _ []byte) (event.Event, error) {
	if w.token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("X-Token")), []byte(w.token)) != 1 {
		return event.Event{}, errors.New("wrong token")
	}
	return event.Event{ID: r.Header.Get("X-Delivery"), Type: r.Header.Get("X-Type")}, nil
}

// A door of your own is served at /in/ and its source's name.
func ExampleDoor() {
	ctx := context.Background()
	awsConfig, name, err := workertest.Emulate(ctx)
	if err != nil {
		log.Fatal(err)
	}
	endpoint, err := ingest.New(ctx, ingest.Config{AWS: awsConfig, Name: name, Doors: []ingest.Door{warehouse{token: "ours"}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, token := range []string{"ours", "theirs"} {
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/in/warehouse", bytes.NewReader([]byte(`{"order": 7}`)))
		request.Header = http.Header{"X-Token": {token}, "X-Delivery": {"d1"}, "X-Type": {"shipped"}}
		answer := httptest.NewRecorder()
		endpoint.ServeHTTP(answer, request)
		fmt.Println(token, answer.Code)
	}
	// Output:
	// ours 200
	// theirs 400
}
