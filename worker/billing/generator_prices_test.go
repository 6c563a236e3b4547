package billing

import (
	"fmt"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

// price is the truth about one price.
type price struct {
	id, product     string
	amount, credits int64
	onProduct       bool // the credits stand on the product
	expire          string
}

// line is the truth about one line of an invoice or a session.
type line struct {
	price
	id                   string
	quantity, total      int64
	start, end           int64
	recurring, proration bool
	credited             fields
}

func (w *world) newPrice(credits int64, expire string) price {
	p := price{id: w.newID("price"), product: w.newID("prod"), amount: 100 + w.Int64N(9000), credits: credits, onProduct: w.oneIn(3), expire: expire}
	w.account.Add(canonical(p.object()), canonical(fields{"id": p.product, "object": "product", "metadata": p.metadata(p.onProduct)}))
	return p
}

func (p price) metadata(here bool) fields {
	if !here || p.credits == 0 {
		return fields{}
	}
	return fields{"credits": fmt.Sprint(p.credits), "credits_expire": p.expire}
}

func (p price) object() fields {
	return fields{"id": p.id, "object": "price", "product": p.product, "lookup_key": "key_" + p.id, "metadata": p.metadata(!p.onProduct)}
}

// newLines returns up to four things that are bought once.
func (w *world) newLines() (lines []line) {
	for range w.IntN(5) {
		p := w.newPrice(pick(w, 0, 1+w.Int64N(500)), "")
		lines = append(lines, line{price: p, id: w.newID("il"), quantity: 1 + w.Int64N(3), total: p.amount})
	}
	return lines
}

func creditsOf(lines []line) (sum int64) {
	for _, l := range lines {
		if !l.proration {
			sum += l.credits * l.quantity
		}
	}
	return sum
}

// visibleCredits returns the credits of an invoice's lines. Without asking, only a price in an older event shows any.
func (w *world) visibleCredits(lines []line) (sum int64) {
	for _, l := range lines {
		if w.asking || !w.basil && !l.onProduct {
			sum += creditsOf([]line{l})
		}
	}
	return sum
}

func (l line) object(basil bool) fields {
	object := fields{"id": l.id, "amount": l.total, "quantity": l.quantity, "period": fields{"start": l.start, "end": l.end}}
	details := fields{"proration": l.proration, "proration_details": fields{"credited_items": l.credited}}
	kind, parent := "invoiceitem", "invoice_item_details"
	if l.recurring {
		kind, parent = "subscription", "subscription_item_details"
	}
	if !basil {
		return object.with(details).with(fields{"type": kind, "price": l.price.object()})
	}
	return object.with(fields{
		"parent":  fields{"type": parent, "invoice_item_details": nil, "subscription_item_details": nil}.with(fields{parent: details}),
		"pricing": fields{"price_details": fields{"price": l.price.id, "product": l.product}},
	})
}

// listed returns lines as the API lists them.
func (w *world) listed(lines []line) (objects []stripetest.Object) {
	for _, l := range lines {
		objects = append(objects, l.object(false))
	}
	return objects
}

// inEvent returns lines as an event holds them. Where they can be asked for, the list may be cut.
func (w *world) inEvent(lines []line) fields {
	data, shown := []fields{}, len(lines)
	if w.asking && w.oneIn(2) {
		shown = min(shown, 1)
	}
	for _, l := range lines[:shown] {
		data = append(data, l.object(w.basil))
	}
	return fields{"data": data, "has_more": shown < len(lines)}
}

// pricedSubscription has its credits on its prices. It renews, and changes plan in ways that open a new period.
func (w *world) pricedSubscription(b buyer) {
	id, expire := w.newID("sub"), pick(w, "", "period")
	plans := []price{w.newPrice(1+w.Int64N(2000), expire), w.newPrice(1+w.Int64N(2000), expire)}
	var current line
	var invoice string
	for n := range 1 + w.IntN(4) {
		next := line{price: pick(w, plans...), id: w.newID("il"), quantity: 1 + w.Int64N(3), start: noon + int64(n)*month, recurring: true}
		next.total, next.end = next.amount*next.quantity, next.start+month
		lines, reason, due := []line{next}, "subscription_cycle", next.total
		switch {
		case n == 0:
			reason = "subscription_create"
		case w.oneIn(3):
			// The renewal also settles a change of quantity in the period before.
			lines = append(lines, line{price: current.price, id: w.newID("il"), quantity: 1, total: 50, proration: true})
			due += 50
		case w.oneIn(2):
			unused := line{price: current.price, id: w.newID("il"), quantity: current.quantity, total: -1 - w.Int64N(current.total), proration: true}
			unused.start, unused.end = current.end-day, current.end
			unused.credited = pick(w, nil, fields{"invoice": invoice, "invoice_line_items": []string{current.id}})
			lines, reason, due = append(lines, unused), "subscription_update", due+unused.total
			w.credits[b.id] -= w.visibleCredits([]line{current}) * -unused.total / current.total
		}

		current, invoice = next, w.newID("in")
		var sales []*sale
		if due > 0 {
			s := w.newSale(b, fields{}, invoice)
			s.held, s.amount = due, due
			w.capture(s, false)
			sales = append(sales, s)
		}
		w.payInvoice(fields{"id": invoice, "total": due, "billing_reason": reason, "subscription": id, "subscription_details": fields{"metadata": fields{}}}, b, lines, sales...)
		credits := w.visibleCredits(lines)
		if w.credits[b.id] += credits; credits > 0 && expire != "" {
			w.expiries[invoice] = fmt.Sprint(next.end)
		}
	}
}
