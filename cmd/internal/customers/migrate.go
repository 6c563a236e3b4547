package customers

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/personal"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

// Migration makes what 0.1 stored findable. It is safe beside running workers.
type Migration struct {
	// OwnerKey is the value of HOOKONCE_OWNER.
	OwnerKey string
	// Routes are the workers' routes. They take over the logins and queries that 0.1 stored in effects.
	Routes delivery.Routes
	// Again begins anew, whatever was done before.
	Again bool
	// Progress is called after each page with the number of items read so far.
	Progress func(items int)
}

// pageItems bounds the work that is lost when a migration is stopped.
const pageItems = 500

// Migrated is what a migration has done.
type Migrated struct {
	// Items counts what this run and those before it have read.
	Items int
	// Unscrubbed counts the effects in which this run had to leave a login or a query.
	Unscrubbed int
}

// Migrate goes on where the last run stopped.
func (d *Directory) Migrate(ctx context.Context, m Migration) (result Migrated, err error) {
	var state table.Migration
	if !m.Again {
		if state, err = d.table.Migration(ctx); err != nil {
			return result, err
		}
	}
	for result.Items = state.Items; !state.Done; m.Progress(result.Items) {
		page, err := d.table.Scan(ctx, state.Next, pageItems)
		if err == nil {
			err = d.migratePage(ctx, m, page)
		}
		if err == nil {
			state = table.Migration{Next: page.Next, Items: state.Items + page.Items, Done: page.Next == ""}
			err = d.write(ctx, d.table.PutMigration(state))
		}
		if err != nil {
			return result, err
		}
		result.Items = state.Items
		for _, e := range page.Format1Effects {
			if scrubbed, _ := m.Routes.Scrub(e); scrubbed.Address != scrubbed.Target() {
				result.Unscrubbed++
			}
		}
	}
	return result, nil
}

func (d *Directory) migratePage(ctx context.Context, m Migration, page table.Page) error {
	var calls errgroup.Group
	calls.SetLimit(writers)
	for _, e := range page.Payloads {
		calls.Go(func() error { return d.indexClaim(ctx, e.Key(), personal.Of(e, m.OwnerKey)) })
	}
	for _, r := range page.Records {
		calls.Go(func() error { return d.linkRecord(ctx, r) })
	}
	for _, e := range page.Format1Effects {
		calls.Go(func() error { return errors.Join(d.indexByEffect(ctx, e), d.scrub(ctx, m.Routes, e)) })
	}
	return calls.Wait()
}

// indexClaim gives a claim the entries that a worker gives it today, unless it has them.
func (d *Directory) indexClaim(ctx context.Context, key string, subject personal.Subject) error {
	if subject.Object == "" {
		return nil
	}
	return retryRaces(ctx, func() error {
		claim, err := d.table.Claim(ctx, key)
		if err != nil || claim == nil || claim.About.Object != "" {
			return err
		}
		var links []table.About
		claim.About, links = commit.Entries(subject, *claim)
		writes := []table.Write{d.table.PutClaim(*claim, claim.Attempt)}
		for n, about := range links {
			writes = append(writes, d.table.LinkEvent(key, n, about))
		}
		return d.table.Commit(ctx, writes)
	})
}

// indexByEffect is for an effect that has outlived its event's payload, whose body alone says whom it concerns.
func (d *Directory) indexByEffect(ctx context.Context, e table.Effect) error {
	if e.Body == nil {
		return nil
	}
	if _, err := d.table.Event(ctx, e.Event); !errors.Is(err, table.ErrNoPayload) {
		return err
	}
	body, err := d.table.Body(ctx, e)
	if err != nil {
		return err
	}
	if strings.HasPrefix(e.Type, "billing:") {
		data := gjson.GetManyBytes(body, "data.purchase", "data.id", "data.customer")
		return d.indexClaim(ctx, e.Event, personal.Subject{Object: cmp.Or(data[0].Str, data[1].Str), Customer: data[2].Str})
	}
	source, _, _ := strings.Cut(e.Type, ":")
	return d.indexClaim(ctx, e.Event, personal.Of(event.Event{Source: source, Body: body}, ""))
}

// scrub leaves an effect to the worker that holds it or has changed it, since workers scrub what they write.
func (d *Directory) scrub(ctx context.Context, routes delivery.Routes, e table.Effect) error {
	scrubbed, changed := routes.Scrub(e)
	if !changed || e.Held() {
		return nil
	}
	scrubbed.Token = table.NewToken()
	if err := d.table.Swap(ctx, e.Token, scrubbed); !errors.Is(err, table.ErrChanged) {
		return err
	}
	return nil
}

// linkRecord makes a record that 0.1's billing created findable without its claims, whose payloads may have expired.
func (d *Directory) linkRecord(ctx context.Context, r table.Record) error {
	if r.Version == 0 || !r.Created.IsZero() || !isBillings(r.Kind) || r.Kind == billing.KindCredits {
		return nil
	}
	fields := gjson.GetManyBytes(r.Data, "customer", "email")
	about := table.About{Object: r.ID, Customer: fields[0].Str, Name: table.AddressName(fields[1].Str)}
	if r.Kind == billing.KindCustomer {
		about.Customer = r.ID
	}
	writes := []table.Write{d.table.LinkRecord(r, 0, about)}
	if about.Name = table.OwnerName(r.Owner()); about.Name != "" {
		writes = append(writes, d.table.LinkRecord(r, 1, about))
	}
	return d.write(ctx, writes...)
}

// migrationState is a quick guess. With neither result true, a sample of the table has shown nothing of 0.1.
func (d *Directory) migrationState(ctx context.Context) (done, due bool, err error) {
	state, err := d.table.Migration(ctx)
	if err != nil || state.Done || state.Items > 0 {
		return state.Done, !state.Done, err
	}
	// A scan goes by the hash of the key, so a few items are a fair sample.
	const sample = 25
	page, err := d.table.Scan(ctx, "", sample)
	return false, page.Format1 > 0, err
}

// checkMigrated returns ErrUnmigrated if lookups would miss something that 0.1 stored, however little that is.
func (d *Directory) checkMigrated(ctx context.Context) error {
	done, due, err := d.migrationState(ctx)
	if err == nil && !done && !due {
		due, err = d.table.HoldsFormat1(ctx, billing.Kinds()...)
	}
	if err == nil && due {
		return ErrUnmigrated
	}
	return err
}
