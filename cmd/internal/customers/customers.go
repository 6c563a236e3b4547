// Package customers finds everything that a stack holds about a person, and erases it on request.
//
// The commands and the console share it.
package customers

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
)

// Directory looks people up in one stack's table. It is safe for concurrent use.
type Directory struct {
	table *table.Table
}

// New makes no call.
func New(cfg aws.Config, stack string) *Directory {
	return &Directory{table: table.New(cfg, stack)}
}

// Show takes an email address, an owner, or the ID of a customer, payment, Checkout Session, invoice or
// subscription. If the table knows nothing of it, the error wraps ops.ErrNotFound.
func (d *Directory) Show(ctx context.Context, who string) (Person, error) {
	_, unmigrated, err := d.migrationState(ctx)
	if err != nil {
		return Person{}, err
	}
	found, err := d.find(ctx, cleanWho(who), nil)
	if err != nil {
		return Person{}, err
	}
	if found.empty() {
		return Person{}, notFound(who, unmigrated)
	}
	person := found.person()
	person.Unmigrated = unmigrated
	return person, nil
}

// RecordEvents returns the events that made a record of any kind, oldest first by their own time: all that were
// about its ID, and the last ten others that changed it.
func (d *Directory) RecordEvents(ctx context.Context, kind, id string) ([]ops.Event, error) {
	record, err := d.table.Record(ctx, kind, id)
	if err != nil {
		return nil, err
	}
	s := d.newSearch(ctx)
	addClaim := func(key string) {
		visit(s, "claim "+key, func() (*table.Claim, error) { return d.table.Claim(ctx, key) }, s.keepClaim)
	}
	for _, key := range record.Events {
		addClaim(key)
	}
	for _, under := range []string{id, cmp.Or(gjson.GetBytes(record.Data, "customer").Str, id)} {
		visit(s, "under "+under, func() ([]table.Entry, error) { return d.table.EntriesAbout(ctx, under, id) }, func(entries []table.Entry) {
			for _, entry := range entries {
				if entry.Event != "" {
					addClaim(entry.Event)
				}
			}
		})
	}
	if err := s.calls.Wait(); err != nil {
		return nil, err
	}
	return viewEvents(slices.Collect(maps.Values(s.claims))), nil
}

func viewEvents(claims []table.Claim) []ops.Event {
	slices.SortFunc(claims, func(a, b table.Claim) int {
		return cmp.Or(a.Time.Compare(b.Time), a.Claimed.Compare(b.Claimed), cmp.Compare(a.Key, b.Key))
	})
	events := make([]ops.Event, len(claims))
	for i, claim := range claims {
		events[i] = ops.ViewEvent(claim)
	}
	return events
}
