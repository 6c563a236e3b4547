package customers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/postgres"
)

// Erasure is the plan to forget one person.
type Erasure struct {
	Person Person
	// Records counts billing's records that lose their personal data. Events lose their payloads, and Effects are deleted.
	Records, Events, Effects int
	// Obstacles name the open effects and the events that are not applied. Forget refuses while there are any.
	Obstacles []string
	// OwnRecords name the records of a handler's own kinds that have the owner. Only that handler knows what they hold.
	OwnRecords []string
	// Database, if set, has its rows and facts erased too.
	Database *postgres.DB
	// Settle is how long to wait for events that are being applied, and for the indexes to list them.
	Settle time.Duration

	found *holdings
}

// ErrUnmigrated means that lookups may miss what 0.1 stored, so that an erasure could be incomplete.
var ErrUnmigrated = errors.New("the table may hold items of 0.1, which lookups would miss: run `hookonce migrate` to its end first")

// PlanForget finds whom who names, as Show does, and changes nothing.
func (d *Directory) PlanForget(ctx context.Context, who string) (Erasure, error) {
	if migration, err := d.migrationNeeded(ctx); err != nil {
		return Erasure{}, err
	} else if migration != notNeeded {
		return Erasure{}, ErrUnmigrated
	}
	found, err := d.find(ctx, who, true)
	if err != nil {
		return Erasure{}, err
	}
	if found.empty() {
		return Erasure{}, notFound(who, false)
	}
	plan := Erasure{
		Person: found.person(), Events: len(found.claims), Effects: len(found.effects),
		Obstacles: found.obstacles(), Settle: 3 * time.Second, found: found,
	}
	for _, r := range found.records {
		if !isBillings(r.Kind) {
			plan.OwnRecords = append(plan.OwnRecords, r.Kind+" "+r.ID)
		} else if r.Kind != billing.KindCredits {
			plan.Records++
		}
	}
	slices.Sort(plan.OwnRecords)
	return plan, nil
}

func (h *holdings) obstacles() (obstacles []string) {
	for _, c := range h.claims {
		if c.KeepsPayload() {
			obstacles = append(obstacles, "event "+c.Key+" is "+c.State)
		}
	}
	for _, e := range h.effects {
		_, outcomeClaimed := h.claims[e.OutcomeKey()]
		switch {
		case !e.Closed():
			obstacles = append(obstacles, "effect "+e.ID+" is "+e.State)
		case e.Held():
			obstacles = append(obstacles, "effect "+e.ID+" is in a worker's hands")
		case !outcomeClaimed && (e.IsTask() || e.IsTimer() && e.State == table.Sent):
			obstacles = append(obstacles, "event "+e.OutcomeKey()+" is still queued")
		}
	}
	slices.Sort(obstacles)
	return obstacles
}

// ErrObstacles means that something is still owed to the person, or not yet booked.
var ErrObstacles = errors.New("the person has open effects or events that are not applied: let them finish, or retry or dismiss them, and run this again")

// Forget carries out the plan. The names by which the person is found go last, so a run that fails can be repeated.
func (d *Directory) Forget(ctx context.Context, plan Erasure) error {
	if len(plan.Obstacles) > 0 {
		return ErrObstacles
	}
	found, err := d.markForgotten(ctx, plan)
	if err != nil {
		return err
	}
	if len(found.obstacles()) > 0 {
		return ErrObstacles
	}
	erased, err := d.eraseRecords(ctx, found)
	if err == nil && plan.Database != nil {
		err = plan.Database.Erase(ctx, erased, slices.Collect(maps.Keys(found.claims)))
	}
	if err != nil {
		return err
	}
	err = forEach(found.effects, func(_ string, e table.Effect) error { return d.write(ctx, d.table.DeleteEffect(e)) })
	if err == nil {
		err = forEach(found.claims, func(key string, _ table.Claim) error { return d.write(ctx, d.table.DeletePayload(key)) })
	}
	if err == nil {
		err = forEach(found.claims, func(key string, _ table.Claim) error { return d.eraseClaim(ctx, key) })
	}
	if err == nil {
		err = forEach(found.links, func(link table.Entry, _ bool) error { return d.write(ctx, d.table.RemoveName(link)) })
	}
	return err
}

// markForgotten makes workers redact the person's events from now on. It then reads the person's items again, which
// finds what was committed before the marks took effect, and marks any ID that is new among them.
func (d *Directory) markForgotten(ctx context.Context, plan Erasure) (*holdings, error) {
	found, marked, now := plan.found, map[string]bool{}, time.Now()
	for {
		unmarked := maps.Clone(found.customers)
		maps.Copy(unmarked, found.objects)
		maps.DeleteFunc(unmarked, func(id string, _ bool) bool { return marked[id] })
		if len(unmarked) == 0 {
			return found, nil
		}
		err := forEach(unmarked, func(id string, _ bool) error { return d.write(ctx, d.table.MarkForgotten(id, now)) })
		if err == nil {
			maps.Copy(marked, unmarked)
			err = backoff.Sleep(ctx, plan.Settle)
		}
		if err == nil {
			found, err = d.findAgain(ctx, found)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (d *Directory) findAgain(ctx context.Context, before *holdings) (*holdings, error) {
	s := d.newSearch(ctx)
	err := s.run(func() {
		for id := range before.customers {
			s.followCustomer(id)
		}
		for id := range before.objects {
			s.followObject(id)
		}
		for id := range before.effects {
			s.followEffect(id)
		}
	})
	return &s.holdings, err
}

// eraseRecords raises the version of each record that it changes, so that no older copy can replace it anywhere.
func (d *Directory) eraseRecords(ctx context.Context, found *holdings) (erased []postgres.Record, err error) {
	for key := range found.records {
		if !isBillings(key.kind) || key.kind == billing.KindCredits {
			continue
		}
		var next table.Record
		err := retryRaces(ctx, func() error {
			r, err := d.table.Record(ctx, key.kind, key.id)
			if err != nil {
				return err
			}
			data, err := billing.Erase(r.Kind, r.Data)
			if next = r; err != nil || bytes.Equal(data, r.Data) {
				return err
			}
			next = r.Next(data, time.Now())
			return d.table.Commit(ctx, []table.Write{d.table.ReplaceRecord(r, next)})
		})
		if err != nil {
			return nil, fmt.Errorf("erase %s %s: %w", key.kind, key.id, err)
		}
		erased = append(erased, postgres.Record{Kind: next.Kind, ID: next.ID, Version: next.Version, Data: next.Data})
	}
	return erased, nil
}

// eraseClaim drops the hash of the address, and an error's text, which may quote the event.
func (d *Directory) eraseClaim(ctx context.Context, key string) error {
	return retryRaces(ctx, func() error {
		c, err := d.table.Claim(ctx, key)
		if err != nil || c == nil {
			return err
		}
		c.Erased, c.About.Name, c.Error = true, "", ""
		return d.table.Commit(ctx, []table.Write{d.table.PutClaim(*c, c.Attempt)})
	})
}

// writers is how many writes are under way at once.
const writers = 16

func forEach[K comparable, V any](items map[K]V, do func(K, V) error) error {
	var calls errgroup.Group
	calls.SetLimit(writers)
	for key, value := range items {
		calls.Go(func() error { return do(key, value) })
	}
	return calls.Wait()
}

func (d *Directory) write(ctx context.Context, writes ...table.Write) error {
	return retryRaces(ctx, func() error { return d.table.Commit(ctx, writes) })
}

// retryRaces repeats an attempt whose transaction lost a race or was throttled.
func retryRaces(ctx context.Context, attempt func() error) error {
	const maxTries = 8
	for tries := 1; ; tries++ {
		err := attempt()
		if _, canceled := errors.AsType[*table.CanceledError](err); !canceled {
			return err
		} else if tries == maxTries {
			return fmt.Errorf("something else keeps changing an item; run this again: %w", err)
		}
		if err := backoff.Sleep(ctx, backoff.Delay(10*time.Millisecond, time.Second, tries)); err != nil {
			return err
		}
	}
}
