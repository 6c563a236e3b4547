package billing

import (
	"cmp"
	"slices"

	"github.com/hookonce/hookonce/worker"
)

// maxAwaiting bounds a customer's record, and the transaction that mails what it lists.
const maxAwaiting = 20

// customerRecord holds the address to use for a payment that has none of its own.
type customerRecord struct {
	ID       string        `json:"id"`
	Email    string        `json:"email"`
	Welcomed bool          `json:"welcomed"`
	Merge    customerMerge `json:"merge"`
}

type customerMerge struct {
	At    int64 `json:"at,omitempty"`
	Stage int   `json:"stage,omitempty"`

	// Awaiting lists the latest payments announced without an address. One stays listed after it has been mailed,
	// so that the list does not depend on which event came first.
	Awaiting []awaiting `json:"awaiting,omitempty"`
}

type awaiting struct {
	Payment string `json:"payment"`
	At      int64  `json:"at"`
}

// customerStages orders a customer's events of one second. The values are stored in records.
var customerStages = map[string]int{"customer.created": 1, "customer.updated": 2, "customer.deleted": 3}

func bookCustomer(b booking) error {
	o := parseObject(string(b.event.Content()))
	customer, email := customerRecord{ID: o.id("id")}, o.text("email")
	if o.err != nil {
		return o.err
	}
	if b.event.Type == "customer.deleted" {
		email = ""
	}
	if _, err := b.tx.Get(KindCustomer, customer.ID, &customer); err != nil {
		return err
	}
	customer.merge(email, customerStages[b.event.Type], b.event.Time.Unix())

	if b.event.Type == "customer.created" && !customer.Welcomed && b.mail.welcomes && b.mayMail() && worker.UsableAddress(email) {
		welcome, err := b.mail.welcome(email, o.text("name"), readMetadata(o.get("metadata")))
		if err != nil {
			return err
		}
		b.tx.Email(welcome)
		customer.Welcomed = true
	}
	b.tx.Put(KindCustomer, customer.ID, customer)
	return b.confirmAwaiting(customer)
}

// merge keeps the address of the newest event.
func (c *customerRecord) merge(email string, stage int, at int64) {
	if cmp.Or(cmp.Compare(at, c.Merge.At), cmp.Compare(stage, c.Merge.Stage), cmp.Compare(email, c.Email)) > 0 {
		c.Email, c.Merge.Stage, c.Merge.At = email, stage, at
	}
}

// await lists a payment among the latest, by its latest event.
func (c *customerRecord) await(paymentID string, at int64) {
	list := c.Merge.Awaiting
	if i := slices.IndexFunc(list, func(a awaiting) bool { return a.Payment == paymentID }); i >= 0 {
		list[i].At = max(list[i].At, at)
	} else {
		list = append(list, awaiting{paymentID, at})
	}
	slices.SortFunc(list, func(a, b awaiting) int { return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(a.Payment, b.Payment)) })
	c.Merge.Awaiting = list[:min(len(list), maxAwaiting)]
}

// awaitCustomer lets a customer's event find the payment, should it arrive second.
func (b booking) awaitCustomer(customerID, paymentID string) error {
	customer := customerRecord{ID: customerID}
	if _, err := b.tx.Get(KindCustomer, customerID, &customer); err != nil {
		return err
	}
	customer.await(paymentID, b.event.Time.Unix())
	b.tx.Put(KindCustomer, customerID, customer)
	return nil
}

// confirmAwaiting mails the recent payments that still lack a confirmation.
func (b booking) confirmAwaiting(customer customerRecord) error {
	if !b.mayMail() || !worker.UsableAddress(customer.Email) {
		return nil
	}
	for _, a := range customer.Merge.Awaiting {
		if b.event.Time.Unix() > a.At+customerAddressWindow {
			break
		}
		var payment paymentRecord
		if _, err := b.tx.Get(KindPayment, a.Payment, &payment); err != nil {
			return err
		}
		if err := b.confirm(&payment.Payment, confirmationExtras{}); err != nil {
			return err
		}
		b.tx.Put(KindPayment, a.Payment, payment)
	}
	return nil
}
