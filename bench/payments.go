package main

import (
	"bytes"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hookonce/hookonce/internal/testkit/samples"
)

const (
	paymentPrefix = "pi_"
	idLength      = 24
	// paymentAmount is that of the sample.
	paymentAmount = 2000
)

// payment is one purchase, and the one event that reports it.
type payment struct {
	id, customer, email string
	credits             int64
	body                []byte
}

// buyers make payments. With the zero value of each option, every payment has a customer of its own and buys no credits.
type buyers struct {
	random *rand.Rand
	// perCustomer payments in a row share a customer.
	perCustomer int
	// credits, if set, gives the credits of a customer's nth payment.
	credits func(n int) int64
	// size pads each event with line items to about so many bytes.
	size int
	// extra, if set, is further metadata in JSON.
	extra string
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) } //nolint:gosec // runs must be repeatable

func (s buyers) id(prefix string) string {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	id := make([]byte, idLength)
	for i := range id {
		id[i] = alphabet[s.random.IntN(len(alphabet))]
	}
	return prefix + string(id)
}

// eventFormat is the built-in sample of payment_intent.succeeded, whole and indented as Stripe sends
// it, with verbs for what differs between payments.
var eventFormat = sync.OnceValue(func() string {
	story, _ := samples.Story("payment", true)
	format := story[slices.IndexFunc(story, func(e []byte) bool { return bytes.Contains(e, []byte(`"payment_intent.succeeded"`)) })]
	for pattern, verb := range map[string]string{
		`"evt_\w+"`: `"%[1]s"`, `"pi_\w+"`: `"%[2]s"`, `"cus_\w+"`: `"%[3]s"`, `"ch_\w+"`: `"%[4]s"`, `"pm_\w+"`: `"%[5]s"`,
		`"client_secret": null`:  `"client_secret": "%[2]s_secret_%[6]s"`,
		`"receipt_email": [^,]*`: `"receipt_email": "%[7]s"`,
		`"metadata": \{[^}]*\}`:  "\"metadata\": {\n        %[8]s\n      }",
		`"tip": \{\}`:            `%[9]s"tip": {}`,
	} {
		format = regexp.MustCompile(pattern).ReplaceAllLiteral(format, []byte(verb))
	}
	return string(format)
})

func (s buyers) payments(n int) []payment {
	payments := make([]payment, n)
	var customer string
	for i := range payments {
		nth := i % max(s.perCustomer, 1)
		if nth == 0 {
			customer = s.id("cus_")
		}
		p := payment{id: s.id(paymentPrefix), customer: customer, email: strings.ToLower(s.id("")) + "@example.com"}
		metadata := fmt.Sprintf(`"order": %q`, s.id(""))
		if s.credits != nil {
			p.credits = s.credits(nth)
			metadata = fmt.Sprintf(`"credits": "%d"`, p.credits)
		}
		if s.extra != "" {
			metadata += ", " + s.extra
		}
		p.body = fmt.Appendf(nil, eventFormat(), s.id("evt_"), p.id, customer, s.id("ch_"), s.id("pm_"), s.id(""), p.email, metadata, s.lineItems())
		payments[i] = p
	}
	return payments
}

const lineItemFormat = `
          {
            "id": %q,
            "object": "payment_intent_amount_details_line_item",
            "discount_amount": null,
            "product_code": %q,
            "product_name": "Item %d",
            "quantity": %d,
            "unit_cost": %d,
            "unit_of_measure": "each"
          },`

func (s buyers) lineItems() string {
	if s.size == 0 {
		return ""
	}
	items := []byte(`"line_items": [`)
	for len(items)+len(eventFormat()) < s.size {
		items = fmt.Appendf(items, lineItemFormat, s.id("uli_"), s.id("prod_"), s.random.IntN(1000), 1+s.random.IntN(9), s.random.IntN(10_000))
	}
	return strings.TrimSuffix(string(items), ",") + "\n        ],\n        "
}

// paymentsIn yields the ID of each payment that the text names.
func paymentsIn(text []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for {
			_, after, found := bytes.Cut(text, []byte(paymentPrefix))
			if !found || len(after) < idLength || !yield(paymentPrefix+string(after[:idLength])) {
				return
			}
			text = after[idLength:]
		}
	}
}

func hundredCredits(int) int64 { return 100 }

// creditBase lets a balance tell how often each payment was credited: a customer's payments buy
// 1, 100, 10,000… credits, so each is one digit of the balance in base 100.
const creditBase = 100

func digitCredits(n int) int64 {
	credits := int64(1)
	for range n {
		credits *= creditBase
	}
	return credits
}
