package customers

import (
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

// Person is what a stack holds about one buyer. An address or an owner can stand for several of Stripe's customers.
type Person struct {
	// Customers are Stripe's IDs. A guest has none.
	Customers []string `json:"customers"`
	Addresses []string `json:"addresses"`
	// Owners are the application's own IDs for the person, or for whoever got their credits.
	Owners []string `json:"owners"`
	// Forgotten is when the person was last erased, if ever.
	Forgotten time.Time `json:"forgotten,omitzero"`

	Balances []Balance `json:"balances"`
	// Purchases and Subscriptions have the newest first.
	Purchases     []Purchase     `json:"purchases"`
	Subscriptions []Subscription `json:"subscriptions"`
	// Other is what belongs to no purchase or subscription, such as the customer's record and its welcome email.
	Other Activity `json:"other"`

	// Unmigrated says that the table may hold items of 0.1, which lookups miss until `hookonce migrate` has finished.
	Unmigrated bool `json:"unmigrated,omitempty"`
}

// Balance is the credits granted to one customer or owner, less those withdrawn. Owner is the credits record's ID.
type Balance struct {
	Owner   string `json:"owner"`
	Credits int64  `json:"credits"`
}

// Activity is some records, the events about them, and what those events sent.
type Activity struct {
	Records []ops.KindRecord `json:"records"`
	// Events has the oldest first, by their own time. Failed events are among them.
	Events []ops.Event `json:"events"`
	// Effects are the emails, orders and other calls, oldest first. One that was closed over 30 days ago is gone.
	Effects []ops.Effect `json:"effects"`
}

// NotBooked is the status of a purchase or a subscription that has events and no record, as when its only event failed.
const NotBooked = "not booked"

// Purchase is one sale: its Checkout Session, its invoice and its payments, as far as it has them.
type Purchase struct {
	// ID is that of the invoice, else of the payment, else of the session.
	ID     string    `json:"id"`
	Time   time.Time `json:"time,omitzero"`
	Status string    `json:"status"`
	// Amount and Refunded are in the currency's smallest unit. Currency is empty if the amount is not known.
	Amount   int64  `json:"amount"`
	Refunded int64  `json:"refunded,omitempty"`
	Currency string `json:"currency"`
	Credits  int64  `json:"credits,omitempty"`
	// Email is the state of the confirmation's effect, such as "sent" or "dead", or else why there is none, such as
	// "no_address". It is "closed" once a sent or dismissed email has expired, and empty if none is due.
	Email string `json:"email,omitempty"`
	Activity
}

// Subscription is one subscription. Its invoices are among the purchases.
type Subscription struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time,omitzero"`
	Status string    `json:"status"`
	Seats  int64     `json:"seats"`
	Activity
}
