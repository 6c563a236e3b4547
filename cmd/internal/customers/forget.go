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

// Forget carries out the plan. The names by which the person is found go last, so a run that fails can be repeated.
func (d *Directory) Forget(ctx context.Context, plan Erasure) error {
	if err := plan.Check(ctx); err != nil {
		return err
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
	if err := forEach(found.effects, func(_ string, e table.Effect) error { return d.write(ctx, d.table.DeleteEffect(e)) }); err != nil {
		return err
	}
	if err := forEach(found.claims, func(key string, _ table.Claim) error { return d.write(ctx, d.table.DeletePayload(key)) }); err != nil {
		return err
	}
	return d.eraseNames(ctx, found, plan.asked)
}

// eraseNames leaves the address that the operator asked for to the end, so that it finds the person until all is done.
func (d *Directory) eraseNames(ctx context.Context, found *holdings, asked table.Name) error {
	eraseClaims := func(withAsked bool) error {
		return forEach(found.claims, func(key string, c table.Claim) error {
			if (c.About.Name == asked) != withAsked {
				return nil
			}
			return d.eraseClaim(ctx, key)
		})
	}
	if err := eraseClaims(false); err != nil {
		return err
	}
	if err := forEach(found.links, func(link table.Entry, _ bool) error { return d.write(ctx, d.table.RemoveName(link)) }); err != nil {
		return err
	}
	return eraseClaims(true)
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
