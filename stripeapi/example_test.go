package stripeapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/hookonce/hookonce/stripeapi"
)

func Example() {
	// This server stands in for Stripe. A real program leaves BaseURL empty.
	stripe := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"il_1","quantity":3}],"has_more":false}`)
	}))
	defer stripe.Close()

	client, err := stripeapi.New(stripeapi.Config{Key: "rk_test_example", TestMode: true, BaseURL: stripe.URL})
	if err != nil {
		log.Print(err)
		return
	}
	for line, err := range client.List(context.Background(), "/v1/invoices/in_1/lines", nil) {
		switch {
		case stripeapi.Refused(err):
			fmt.Println("tell an operator:", err)
		case err != nil:
			fmt.Println("try again later:", err)
		default:
			fmt.Println(string(line))
		}
	}
	// Output: {"id":"il_1","quantity":3}
}
