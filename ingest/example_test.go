package ingest_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stripe/stripe-go/v76/webhook"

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
