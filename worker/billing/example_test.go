package billing_test

import (
	"fmt"
	"log"

	"github.com/hookonce/hookonce/worker/billing"
)

func ExampleOpen() {
	stored := []byte(`{"id": "pi_1", "status": "succeeded", "amount": 5000, "currency": "jpy",
		"grant": {"owner": "cus_1", "purchased": 100, "credits": 75}}`)

	record, err := billing.Open(billing.KindPayment, stored)
	if err != nil {
		log.Fatal(err)
	}
	payment := record.(*billing.Payment)
	fmt.Println(billing.FormatAmount(payment.Amount, payment.Currency), payment.Grant.Owner, payment.Grant.Credits)
	// Output: ¥5,000 cus_1 75
}
