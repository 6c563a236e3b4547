package customers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/worker"
)

func TestEveryNameOfACustomerLeadsToTheirPurchases(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.deliver(customer("cus_j", "jane", "user_1"), payment("pi_1", "cus_j", "jane"), payment("pi_2", "cus_j", "jane"),
		refunded("pi_2", "cus_j", "jane"), payment("pi_other", "cus_o", "otto"))

	const want = "pi_1 succeeded 2000 usd email=sent events=1 effects=2\npi_2 succeeded 2000 usd email=sent events=2 effects=4"
	for _, who := range []string{"jane@example.com", " JANE@Example.com ", "jane.card@example.com", "user_1", "cus_j", "pi_1"} {
		p := s.show(who)
		if summary(p) != want || !slices.Equal(p.Customers, []string{"cus_j"}) || !slices.Equal(p.Owners, []string{"user_1"}) ||
			!slices.Equal(p.Balances, []customers.Balance{{Owner: "cus_j", Credits: 175}}) || len(p.Other.Events) != 1 {
			t.Errorf("%q gives\n%s\n%+v", who, summary(p), p)
		}
	}
	for _, who := range []string{"", "nobody@example.com", "cus_none", "pi_none", "USER_1", "\xff", strings.Repeat("x", 3000)} {
		if !s.unknown(who) {
			t.Errorf("%.20q is not unknown", who)
		}
	}
}

func TestASessionAnInvoiceAndASubscriptionLeadToOnePurchase(t *testing.T) {
	t.Parallel()
	for story, records := range map[string]int{"checkout": 2, "renewal": 2} {
		s := newShop(t)
		bodies, _ := samples.Story(story, false)
		var events []event.Event
		for _, body := range bodies {
			events = append(events, must(event.FromStripe(body)))
		}
		s.deliver(events...)
		p := s.show("buyer@example.com")
		if len(p.Purchases) != 1 || len(p.Purchases[0].Records) != records || p.Purchases[0].Email != "sent" || p.Purchases[0].Credits == 0 ||
			len(p.Purchases[0].Effects) != 2 {
			t.Fatalf("%s gives %+v", story, p)
		}
		named := p.Purchases[0].Records
		for _, sub := range p.Subscriptions {
			named = append(named, sub.Records...)
		}
		for _, r := range named {
			if got := summary(s.show(r.Record.ID)); got != summary(p) {
				t.Errorf("%s gives %s, want %s", r.Record.ID, got, summary(p))
			}
		}
		if story == "renewal" && (len(p.Subscriptions) != 1 || p.Subscriptions[0].Seats != 3) {
			t.Errorf("the subscriptions are %+v", p.Subscriptions)
		}
	}
}

func TestAGuestAndAFailedEventAreFound(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	forTeam := fields{"metadata": fields{"credits": "100", "credits_for": "team_1"}}
	s.deliver(payment("pi_1", nil, "gus", forTeam), payment("pi_2", nil, "gus"))
	s.broken.Store(true)
	s.deliver(payment("pi_3", "cus_f", "fay", fields{"metadata": fields{"credits_for": "team_2"}}))

	const first = "pi_1 succeeded 2000 usd email=sent events=1 effects=2"
	const both, failed = first + "\npi_2 succeeded 2000 usd email=sent events=1 effects=2", "pi_3 not booked 2000 usd email= events=1 effects=0"
	for who, want := range map[string]string{
		"gus@example.com": both, "pi_1": both, "team_1": first,
		"fay@example.com": failed, "cus_f": failed, "pi_3": failed, "team_2": failed,
	} {
		if got := summary(s.show(who)); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", who, got, want)
		}
	}
}

func TestALookupReadsNoMoreInALargerTable(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.deliver(payment("pi_1", "cus_j", "jane"))
	must(s.Migrate(t.Context(), customers.Migration{Progress: func(int) {}}))
	var items atomic.Int64
	s.Intercept(func(c awstest.Call) awstest.Reply {
		reply := c.Forward()
		items.Add(int64(strings.Count(string(reply.Body), `"pk"`)))
		return reply
	})
	cost := func() int64 { items.Store(0); s.show("jane@example.com"); return items.Load() }

	before := cost()
	for i := range 10 {
		s.deliver(payment(fmt.Sprint("pi_x", i), fmt.Sprint("cus_x", i), fmt.Sprint("buyer", i)))
	}
	// Reads of one item that meet in a call share it, so the count varies a little.
	if after := cost(); after > before+4 {
		t.Errorf("the lookup read %d items, and %d after ten others had paid", before, after)
	}
}

func TestARecordListsTheEventsThatMadeIt(t *testing.T) {
	t.Parallel()
	s := newShop(t, func(m *worker.Mux) {
		m.Handle("stripe:charge.refunded", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			tx.Put("return", "r1", fields{"event": e.ID})
			return nil
		})
	})
	paid, refund, again := payment("pi_1", "cus_j", "jane"), refunded("pi_1", "cus_j", "jane"), payment("pi_2", "cus_j", "jane")
	paid.Time, again.Time = refund.Time.AddDate(0, 0, -1), refund.Time.AddDate(0, 0, -2)
	s.deliver(refund, paid, again)

	for record, want := range map[[2]string][]string{
		{"payment", "pi_1"}: {paid.Key(), refund.Key()}, {"credits", "cus_j"}: {again.Key(), paid.Key()}, {"return", "r1"}: {refund.Key()},
	} {
		var got []string
		for _, e := range must(s.RecordEvents(t.Context(), record[0], record[1])) {
			got = append(got, e.Key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", record, got, want)
		}
	}
}
