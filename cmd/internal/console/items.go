package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/worker/outbox"
)

func (c *Console) event(r *http.Request) (reply, error) {
	story, err := c.stack.Story(r.Context(), r.FormValue("id"))
	return page{"event", "events", story.Type, story}, err
}

// effectPage has an Email or else a Body, unless what the effect sends has expired.
type effectPage struct {
	ops.Effect

	Body  ops.Payload
	Email *outbox.Email
}

func (c *Console) readEffect(r *http.Request) (e effectPage, err error) {
	e.Effect, e.Body, err = c.stack.Effect(r.Context(), r.FormValue("id"))
	if err == nil && e.IsEmail() && e.Body != nil {
		err = json.Unmarshal(e.Body, &e.Email)
	}
	return e, err
}

func (c *Console) effect(r *http.Request) (reply, error) {
	e, err := c.readEffect(r)
	return page{"effect", "effects", e.Type, e}, err
}

func (c *Console) effectPreview(r *http.Request) (reply, error) {
	e, err := c.readEffect(r)
	if e.Email == nil {
		return nil, cmp.Or[error](err, errNoPage)
	}
	return preview(e.Email.HTML), err
}

type recordPage struct {
	Record  ops.Record
	Events  []ops.Event
	Effects []ops.Effect
}

func (c *Console) record(r *http.Request) (reply, error) {
	var p recordPage
	ctx, kind, id := r.Context(), r.FormValue("kind"), r.FormValue("id")
	var err error
	if p.Record, err = c.stack.Record(ctx, kind, id); err != nil {
		return nil, err
	}
	if p.Events, err = c.customers.RecordEvents(ctx, kind, id); err != nil {
		return nil, err
	}
	p.Effects, err = c.stack.EffectsOf(ctx, p.Events)
	return page{"record", "purchases", kind + " " + id, p}, err
}

type customerPage struct {
	customers.Person

	Name string
}

func (c *Console) customer(r *http.Request) (reply, error) {
	who := r.FormValue("who")
	person, err := c.customers.Show(r.Context(), who)
	name := slices.Concat(person.Addresses, person.Owners, person.Customers, []string{who})[0]
	return page{"customer", "customers", name, customerPage{person, name}}, err
}

// search shows the first of these that the text names: an event, an effect, a customer, or a target's effects.
func (c *Console) search(r *http.Request) (reply, error) {
	ctx, text := r.Context(), strings.TrimSpace(r.FormValue("q"))
	if text == "" {
		return redirect("/"), nil
	}
	if story, err := c.stack.Story(ctx, text); !errors.Is(err, ops.ErrNotFound) {
		return link("/event", "id", story.Key), err
	}
	if _, _, err := c.stack.Effect(ctx, text); !errors.Is(err, ops.ErrNotFound) {
		return link("/effect", "id", text), err
	}
	if _, err := c.customers.Show(ctx, text); !errors.Is(err, ops.ErrNotFound) {
		return link("/customer", "who", text), err
	}
	if target, notOne := ops.ParseTarget(text); notOne == nil {
		if found, err := c.mayHaveEffects(ctx, target); found || err != nil {
			return link("/effects", "target", target), err
		}
	}
	records, err := c.stack.BillingRecords(ctx, text)
	return page{"search", "", "Search", records}, err
}

// mayHaveEffects reads no more than a page of the list does, and so is also true if it could not tell.
func (c *Console) mayHaveEffects(ctx context.Context, target string) (bool, error) {
	var first listing[ops.Effect]
	partial := false
	err := first.fill(c.stack.Effects(ctx, ops.EffectFilter{Target: target, Page: ops.Page{MaxReads: pageReads}, OnPartial: func() { partial = true }}), 1)
	return len(first.Items) > 0 || first.Next != nil || partial, err
}

func link(path, name, value string) redirect {
	return redirect(path + "?" + url.Values{name: {value}}.Encode())
}
