package billing

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const timerWait = "billing_wait"

// waitName is something that a record can wait for. The values are stored in records and timers.
type waitName string

const (
	forAddress  waitName = "address"  // a better address than the card's
	forLines    waitName = "lines"    // Stripe's answer about the lines
	forPayments waitName = "payments" // the links from an invoice to its payments, which may have granted already
	forDecision waitName = "decision" // the event that decides on which side of the cutover a payment falls
)

var waitLimits = map[waitName]time.Duration{
	forAddress:  2 * time.Minute,
	forLines:    5 * time.Minute,
	forPayments: 10 * time.Minute,
	forDecision: 10 * time.Minute,
}

// waitState is how far a wait has come. The values are stored in records.
type waitState int

const (
	waitBegun waitState = iota + 1 // it has no timer yet
	waitTimed
	waitOver
)

// waits holds only the waits whose reason still stands, so a record keeps no trace of the order of its events.
type waits map[waitName]waitState

// update begins a wait if something is missing, and forgets it once nothing is.
func (w *waits) update(name waitName, missing bool) {
	if missing {
		*w = with(*w, name, max((*w)[name], waitBegun))
	} else {
		delete(*w, name)
	}
}

// on reports whether the record is waiting.
func (w waits) on(name waitName) bool { return w[name] == waitBegun || w[name] == waitTimed }

// end gives up waiting.
func (w waits) end(name waitName) {
	if w.on(name) {
		w[name] = waitOver
	}
}

// recordRef names a record of a purchase, in a timer or a task.
type recordRef struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// observation returns an observation that names the record and says nothing else.
func (r recordRef) observation() observation {
	switch r.Kind {
	case KindInvoice:
		return observation{invoiceID: r.ID}
	case KindCheckout:
		return observation{sessionID: r.ID}
	default:
		return observation{paymentID: r.ID}
	}
}

// timerData is what a wait's timer carries.
type timerData struct {
	recordRef
	Wait  waitName   `json:"wait"`
	Notes emailNotes `json:"notes,omitzero"`
}

// startTimers gives each new wait its timer. The worker would drop one that a backfill event starts.
func (b booking) startTimers(p *purchase, notes emailNotes) {
	for _, record := range p.parts() {
		for _, name := range slices.Sorted(maps.Keys(record.Waits)) {
			if record.Waits[name] != waitBegun || b.event.Backfill {
				continue
			}
			data := timerData{recordRef: record.recordRef, Wait: name}
			if name == forAddress {
				data.Notes = notes
			}
			b.tx.After(waitLimits[name], timerWait, data)
			record.Waits[name] = waitTimed
		}
	}
}

// lateBackfill is when a sale across the cutover is looked at again: soon, and once Stripe has stopped retrying.
var lateBackfill = []time.Duration{10 * time.Minute, 73 * time.Hour}

// expectBackfill sets timers for a live sale of which an event from before the cutover may still arrive. That event can
// complete an order, a grant or an email, but can neither send them nor set a timer, so these timers do.
func (b booking) expectBackfill(p *purchase, o observation) {
	paid := o.payment.paid == deciding || o.invoice.paid == deciding || settled(o.session.status)
	begun := cmp.Or(o.created, o.at) - cutoverMargin
	if paid && !o.backfill && begun < b.cutover.Unix() {
		for _, delay := range lateBackfill {
			b.tx.After(delay, timerWait, timerData{recordRef: p.parts()[0].recordRef})
		}
	}
}

func bookTimer(b booking) error {
	var data timerData
	if err := b.event.Decode(&data); err != nil {
		return err
	}
	o := data.observation()
	o.ends, o.notes = data.Wait, data.Notes
	return b.bookObservation(o)
}
