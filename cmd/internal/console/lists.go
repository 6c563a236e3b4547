package console

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

const (
	pageSize = 50
	// pageReads is how many items a filter without an index looks at for one page.
	pageReads = 5000
)

// listing is one page of a list.
type listing[T interface{ Position() ops.Position }] struct {
	Items []T
	// Next is where the next page begins, and nil on the last.
	Next *ops.Position
}

func (l *listing[T]) fill(list iter.Seq2[T, error], limit int) error {
	items, more, err := ops.Take(list, limit)
	if l.Items = items; more {
		l.Next = new(items[len(items)-1].Position())
	}
	if stop, ok := errors.AsType[ops.ReadLimitError](err); ok {
		l.Next, err = &stop.Position, nil
	}
	return err
}

func (c *Console) fillEvents(ctx context.Context, l *listing[ops.Event], f ops.EventFilter, limit int) error {
	err := l.fill(c.stack.Events(ctx, f), limit)
	l.Items, _, err = ops.Take(c.stack.DescribeEvents(ctx, ops.ListOf(l.Items, err)), 0)
	return err
}

func (c *Console) fillEffects(ctx context.Context, l *listing[ops.Effect], f ops.EffectFilter, limit int) error {
	err := l.fill(c.stack.Effects(ctx, f), limit)
	l.Items, _, err = ops.Take(c.stack.DescribeEffects(ctx, ops.ListOf(l.Items, err)), 0)
	return err
}

// query is the filter and the page that a list's URL asks for.
type query struct{ url.Values }

func queryOf(r *http.Request) query {
	q := query{url.Values{}}
	for _, name := range []string{"id", "kind", "state", "type", "target", "since", "until", "after"} {
		if value := strings.TrimSpace(r.FormValue(name)); value != "" {
			q.Set(name, value)
		}
	}
	return q
}

// Link leads to the first page of the same filter at a path, with the fields changed that follow as names and values.
func (q query) Link(path string, changes ...string) string {
	values := url.Values{}
	for name := range q.Values {
		if name != "after" {
			values.Set(name, q.Get(name))
		}
	}
	for change := range slices.Chunk(changes, 2) {
		if values.Del(change[0]); change[1] != "" {
			values.Set(change[0], change[1])
		}
	}
	return path + "?" + values.Encode()
}

func (q query) period() (since, until time.Time, err error) {
	var sinceErr, untilErr error
	if q.Has("since") {
		since, sinceErr = ops.ParseTime(q.Get("since"))
	}
	if q.Has("until") {
		until, untilErr = ops.ParseTime(q.Get("until"))
	}
	return since, until, cmp.Or(sinceErr, untilErr)
}

func (q query) page() ops.Page {
	return ops.Page{After: ops.ParsePosition(q.Get("after")), MaxReads: pageReads}
}

func (q query) states(known []string) ([]string, error) {
	if q.Has("state") && !slices.Contains(known, q.Get("state")) {
		return nil, ops.InputError("The state must be one of " + strings.Join(known, ", ") + ".")
	}
	return q.Values["state"], nil
}

func (q query) eventFilter() (ops.EventFilter, error) {
	since, until, periodErr := q.period()
	states, err := q.states(ops.EventStates)
	return ops.EventFilter{States: states, Type: q.Get("type"), Since: since, Until: until}, cmp.Or(periodErr, err)
}

func (q query) effectFilter() (ops.EffectFilter, error) {
	since, until, periodErr := q.period()
	states, err := q.states(ops.EffectStates)
	return ops.EffectFilter{States: states, Type: q.Get("type"), Target: q.Get("target"), Since: since, Until: until}, cmp.Or(periodErr, err)
}

// listPage is a list with its tabs and its filter.
type listPage[T interface{ Position() ops.Position }] struct {
	listing[T]

	// Path is relative to the console's root, as every link in a page is.
	Path  string
	Query query
	Tabs  []string
	// CanRetry and CanDismiss offer the action for the whole filtered list.
	CanRetry, CanDismiss bool
	// Partial says that the list leaves out some of a long backlog.
	Partial bool
}

func (c *Console) events(r *http.Request) (reply, error) {
	p := listPage[ops.Event]{Path: "events", Query: queryOf(r), Tabs: ops.EventStates}
	f, err := p.Query.eventFilter()
	if f.Page = p.Query.page(); err == nil {
		err = c.fillEvents(r.Context(), &p.listing, f, pageSize)
	}
	state := ops.Event{State: p.Query.Get("state")}
	p.CanRetry, p.CanDismiss = f.States != nil && state.CanRetry(), state.CanDismiss()
	return page{"events", "events", "Events", p}, err
}

func (c *Console) effects(r *http.Request) (reply, error) {
	p := listPage[ops.Effect]{Path: "effects", Query: queryOf(r), Tabs: ops.EffectStates}
	f, err := p.Query.effectFilter()
	f.OnPartial = func() { p.Partial = true }
	if f.Page = p.Query.page(); err == nil {
		err = c.fillEffects(r.Context(), &p.listing, f, pageSize)
	}
	state := p.Query.Get("state")
	p.CanDismiss = slices.Contains([]string{table.Pending, table.Dead, table.Uncertain}, state) ||
		state == table.Scheduled && !p.Partial // a plan would have to read every timer
	p.CanRetry = p.CanDismiss || state == table.Dismissed
	return page{"effects", "effects", "Effects", p}, err
}

func (c *Console) records(r *http.Request) (reply, error) {
	p := listPage[ops.Record]{Path: "records", Query: queryOf(r), Tabs: purchaseKinds}
	p.Query.Set("kind", cmp.Or(p.Query.Get("kind"), billing.KindPayment))
	title := "Purchases"
	if !slices.Contains(purchaseKinds, p.Query.Get("kind")) {
		title = "Records"
	}
	err := c.fillRecords(r.Context(), &p)
	return page{"records", "purchases", title, p}, err
}

var purchaseKinds = []string{billing.KindPayment, billing.KindCheckout, billing.KindInvoice, billing.KindSubscription, billing.KindCredits}

func (c *Console) customerList(r *http.Request) (reply, error) {
	p := listPage[ops.Record]{Path: "customers", Query: queryOf(r)}
	p.Query.Set("kind", billing.KindCustomer)
	err := c.fillRecords(r.Context(), &p)
	return page{"customers", "customers", "Customers", p}, err
}

func (c *Console) fillRecords(ctx context.Context, p *listPage[ops.Record]) error {
	since, until, err := p.Query.period()
	if err != nil {
		return err
	}
	return p.fill(c.stack.Records(ctx, ops.RecordFilter{Kind: p.Query.Get("kind"), Since: since, Until: until, Page: p.Query.page()}), pageSize)
}

func (c *Console) alerts(r *http.Request) (reply, error) {
	p := listPage[ops.Alert]{Path: "alerts", Query: queryOf(r), CanDismiss: true}
	err := p.fill(c.stack.Alerts(r.Context(), p.Query.page()), pageSize)
	return page{"alerts", "overview", "Alerts", p}, err
}
