package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

// differences has billing read Stripe's objects, wrapped as events, and name the fields in which the records differ.
func (r *run) differences(ctx context.Context, objects ...synthetic) ([]billing.Difference, error) {
	wrapped, err := r.synthesize(objects...)
	if err != nil {
		return nil, err
	}
	found, err := r.books(ctx).Compare(wrapped...)
	if err != nil {
		return nil, fmt.Errorf("compare %s with its records: %w", idOf(objects[0].object), err)
	}
	// A seller can edit metadata after the sale, so it differs only if billing would take today's value.
	return slices.DeleteFunc(found, func(d billing.Difference) bool { return !d.Repairable && d.Field == "metadata.credits" }), nil
}

func (r *run) books(ctx context.Context) billing.Books {
	return billing.Books{Owner: r.Owner, Record: func(kind, id string) ([]byte, error) {
		record, err := r.table.Record(ctx, kind, id)
		return record.Data, err
	}}
}

// findingOf makes a finding of the first difference that the repair can mend, or else of the first one.
func findingOf(differences []billing.Difference, about subject, repair func(context.Context) ([]event.Event, error)) finding {
	d := differences[max(0, slices.IndexFunc(differences, func(d billing.Difference) bool { return d.Repairable }))]
	f := finding{Difference: Difference{Kind: d.Kind, ID: d.ID, Field: d.Field, Expected: cmp.Or(d.Expected, none), Found: cmp.Or(d.Found, none)}, subject: about}
	if d.Repairable {
		f.repair = repair
	}
	return f
}

// mendedBy returns the finding, if there is a difference, that one event about the object mends. A recent change of
// the object, or of one of those linked, explains the difference away.
func (r *run) mendedBy(s synthetic, differences []billing.Difference, linked ...string) []finding {
	if len(differences) == 0 {
		return nil
	}
	f := findingOf(differences, subjectOf(idOf(s.object)), func(context.Context) ([]event.Event, error) { return r.synthesize(s) })
	f.linked = append([]string{idOf(s.object)}, linked...)
	return []finding{f}
}

// payment returns the zero value if there is no such record.
func (r *run) payment(ctx context.Context, id string) (payment billing.Payment, err error) {
	if id == "" {
		return payment, nil
	}
	record, err := r.table.Record(ctx, billing.KindPayment, id)
	if err != nil || record.Version == 0 {
		return payment, err
	}
	return payment, decode(record, &payment)
}

func decode(record table.Record, into any) error {
	if err := json.Unmarshal(record.Data, into); err != nil {
		return fmt.Errorf("the %s record %s is not one of billing's: %w", record.Kind, record.ID, err)
	}
	return nil
}
