package billing

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hookonce/hookonce/event"
)

// Open reads a stored record of any format. It returns a *Payment, *Invoice, *Checkout, *Subscription, *Customer or
// *Credits, which marshals to what a fact about the record holds.
func Open(kind string, stored []byte) (any, error) {
	record, known := map[string]any{
		KindPayment: &Payment{}, KindInvoice: &Invoice{}, KindCheckout: &Checkout{},
		KindSubscription: &Subscription{}, KindCustomer: &Customer{}, KindCredits: &Credits{},
	}[kind]
	if !known {
		return nil, fmt.Errorf("billing has no records of the kind %q", kind)
	}
	return record, json.Unmarshal(stored, record)
}

// Erase returns a stored record without its personal data.
func Erase(_ string, _ []byte) ([]byte, error) { return nil, errors.ErrUnsupported }

// Difference is a field of a record that is not what Stripe's objects call for.
type Difference struct {
	Kind, ID, Field string
	Expected, Found string
	Repairable      bool
}

// Books are the stored records, for Compare.
type Books struct {
	Record func(kind, id string) ([]byte, error)
	Owner  string
}

// Compare names the fields that differ from what the events call for.
func (Books) Compare(...event.Event) ([]Difference, error) { return nil, errors.ErrUnsupported }
