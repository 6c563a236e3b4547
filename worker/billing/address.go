package billing

import (
	"cmp"

	"github.com/hookonce/hookonce/worker"
)

// address is an email address on a PaymentIntent or a charge, and what the customer gave it for.
type address struct {
	Text    string `json:"text"`
	Purpose int    `json:"purpose"`
}

// The greater purpose wins. The values are stored in records.
const (
	ofCard = iota + 1
	forReceipts
)

// or returns the better of two addresses, whichever is given first.
func (a address) or(b address) address {
	switch {
	case a.Text == "" && b.Text == "":
		return address{}
	case a.Text == "":
		return b
	case b.Text == "":
		return a
	}
	order := cmp.Or(
		compareBools(worker.UsableAddress(a.Text), worker.UsableAddress(b.Text)),
		cmp.Compare(a.Purpose, b.Purpose),
		cmp.Compare(a.Text, b.Text))
	if order < 0 {
		return b
	}
	return a
}

// bestEmail returns the first usable address, or else the first that is not empty, for an operator to see.
func bestEmail(candidates ...string) string {
	for _, email := range candidates {
		if email != "" && worker.UsableAddress(email) {
			return email
		}
	}
	return cmp.Or(candidates...)
}
