package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/worker/outbox"
)

const (
	// The limits bound what one page reads from the table.
	listLimit      = 100
	chartLimit     = 1000
	attentionLimit = 5
	recentLimit    = 8
)

// listing is the start of a list.
type listing[T any] struct {
	Items []T
	More  bool
}

func (l *listing[T]) fill(list iter.Seq2[T, error], limit int) (err error) {
	l.Items, l.More, err = ops.Take(list, limit)
	return err
}

func (c *console) overview(r *http.Request) (reply, error) {
	var data struct {
		Status                  ops.Status
		Chart                   chart
		Charted, Recent, Failed listing[ops.Event]
		Stuck                   listing[ops.Effect]
		Samples                 []string
		Duplicates, Emails      int
	}
	ctx, now := r.Context(), time.Now()
	var reads errgroup.Group
	reads.Go(func() (err error) { data.Status, err = c.stack.Status(ctx); return err })
	reads.Go(func() error { return data.Recent.fill(c.stack.Events(ctx, ops.EventFilter{}), recentLimit) })
	reads.Go(func() error {
		return data.Charted.fill(c.stack.Events(ctx, ops.EventFilter{States: chartStates, Since: now.Add(-chartWindow)}), chartLimit)
	})
	reads.Go(func() error {
		return data.Failed.fill(c.stack.Events(ctx, ops.EventFilter{States: []string{table.Failed}}), attentionLimit)
	})
	reads.Go(func() error {
		return data.Stuck.fill(c.stack.Effects(ctx, ops.EffectFilter{States: []string{table.Uncertain, table.Dead}}), attentionLimit)
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	data.Chart = newChart(data.Charted.Items, now)
	if p := c.playground; p != nil {
		data.Samples, data.Duplicates, data.Emails = samples.Names(), p.Duplicates(), len(p.Emails())
	}
	return page{"overview", "overview", "Overview", data}, nil
}

// choice is a row of tabs, of which one or none is chosen.
type choice struct {
	Options []string
	Chosen  string
}

func choose(r *http.Request, field string, options []string) (c choice, chosen []string) {
	if value := r.FormValue(field); slices.Contains(options, value) {
		return choice{options, value}, []string{value}
	}
	return choice{Options: options}, nil
}

func (c *console) events(r *http.Request) (reply, error) {
	tabs, states := choose(r, "state", ops.EventStates)
	var events listing[ops.Event]
	err := events.fill(c.stack.Events(r.Context(), ops.EventFilter{States: states}), listLimit)
	return page{"events", "events", "Events", map[string]any{"Tabs": tabs, "Events": events}}, err
}

func (c *console) event(r *http.Request) (reply, error) {
	story, err := c.stack.Story(r.Context(), r.FormValue("id"))
	return page{"event", "events", story.Type, story}, err
}

func (c *console) effects(r *http.Request) (reply, error) {
	tabs, states := choose(r, "state", ops.EffectStates)
	var effects listing[ops.Effect]
	err := effects.fill(c.stack.Effects(r.Context(), ops.EffectFilter{States: states}), listLimit)
	return page{"effects", "effects", "Effects", map[string]any{"Tabs": tabs, "Effects": effects}}, err
}

// effectPage has an Email or else a Body, unless what the effect sends has expired.
type effectPage struct {
	ops.Effect

	Body  ops.Payload
	Email *outbox.Email
}

// Seen tells this state of the effect from every later one.
func (e effectPage) Seen() string {
	return e.State + " " + cmp.Or(e.Due, e.Ended).Format(time.RFC3339Nano)
}

func (c *console) readEffect(r *http.Request) (e effectPage, err error) {
	e.Effect, e.Body, err = c.stack.Effect(r.Context(), r.FormValue("id"))
	if err == nil && e.IsEmail() {
		err = json.Unmarshal(e.Body, &e.Email)
	}
	return e, err
}

func (c *console) effect(r *http.Request) (reply, error) {
	e, err := c.readEffect(r)
	return page{"effect", "effects", e.Type, e}, err
}

func (c *console) effectPreview(r *http.Request) (reply, error) {
	e, err := c.readEffect(r)
	if e.Email == nil {
		return nil, cmp.Or[error](err, errNoPage)
	}
	return preview(e.Email.HTML), err
}

func (c *console) records(r *http.Request) (reply, error) {
	tabs := choice{ops.BillingKinds, cmp.Or(r.FormValue("kind"), ops.BillingKinds[0])}
	var records listing[ops.Record]
	err := records.fill(c.stack.Records(r.Context(), tabs.Chosen), listLimit)
	return page{"records", "records", "Records", map[string]any{"Tabs": tabs, "Records": records}}, err
}

// search goes straight to an event or an effect, and otherwise lists records or a target's effects.
func (c *console) search(r *http.Request) (reply, error) {
	ctx, query := r.Context(), strings.TrimSpace(r.FormValue("q"))
	if query == "" {
		return redirect("/"), nil
	}
	if story, err := c.stack.Story(ctx, query); !errors.Is(err, ops.ErrNotFound) {
		return pageOf("/event", story.Key, ""), err
	}
	if _, _, err := c.stack.Effect(ctx, query); !errors.Is(err, ops.ErrNotFound) {
		return pageOf("/effect", query, ""), err
	}
	records, err := c.stack.BillingRecords(ctx, query)
	var effects listing[ops.Effect]
	if target, notOne := ops.ParseTarget(query); err == nil && notOne == nil {
		err = effects.fill(c.stack.Effects(ctx, ops.EffectFilter{Target: target}), listLimit)
	}
	return page{"search", "", "Search", map[string]any{"Records": records, "Effects": effects}}, err
}

// pageOf leads to the page of one item, with one of the notices or none.
func pageOf(path, id, notice string) redirect {
	query := url.Values{"id": {id}}
	if notice != "" {
		query.Set("done", notice)
	}
	return redirect(path + "?" + query.Encode())
}
