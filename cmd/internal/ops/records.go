package ops

import (
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker/billing"
)

// BillingKinds are the kinds of record that the built-in handlers keep.
var BillingKinds = []string{billing.KindPayment, billing.KindInvoice, billing.KindCheckout, billing.KindSubscription, billing.KindCredits}

// Record is a stored record. Its Version is 0 if it does not exist.
type Record table.Record

// MarshalJSON gives the record's fields, digit for digit, beside the one "id" under which it is stored.
func (r Record) MarshalJSON() ([]byte, error) {
	id, err := json.Marshal(r.ID)
	object := append([]byte(`{"id":`), id...)
	for name, value := range gjson.ParseBytes(r.Data).ForEach {
		if name.Str != "id" {
			object = append(object, ","+name.Raw+":"+value.Raw...)
		}
	}
	return append(object, '}'), err
}

// About is whose one of billing's records is, and its amount.
func (r Record) About() About {
	if !slices.Contains(BillingKinds, r.Kind) {
		return About{}
	}
	return about(r.Data)
}

// Status is the record's field of that name, if it has one.
func (r Record) Status() string { return gjson.GetBytes(r.Data, "status").Str }

// GetRecords yields a record for each ID, in their order.
func (s *Stack) GetRecords(ctx context.Context, kind string, ids []string) iter.Seq2[Record, error] {
	return each(ids, func(id string) (Record, error) {
		r, err := s.table.Record(ctx, kind, id)
		return Record(r), err
	})
}

// Records lists the records of one kind by ID.
func (s *Stack) Records(ctx context.Context, kind string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range s.table.Records(ctx, kind) {
			if !yield(Record(r), err) {
				return
			}
		}
	}
}

// KindRecord is a record in a list of several kinds.
type KindRecord struct {
	Kind   string `json:"kind"`
	Record Record `json:"record"`
}

// BillingRecords returns the records of any of BillingKinds that have one of the IDs.
func (s *Stack) BillingRecords(ctx context.Context, ids ...string) ([]KindRecord, error) {
	var wanted []Record
	for _, kind := range BillingKinds {
		for _, id := range distinct(ids) {
			if plausible(id) {
				wanted = append(wanted, Record{Kind: kind, ID: id})
			}
		}
	}
	found := []KindRecord{}
	for r, err := range each(wanted, func(r Record) (table.Record, error) { return s.table.Record(ctx, r.Kind, r.ID) }) {
		if err != nil {
			return nil, err
		}
		if r.Version > 0 {
			found = append(found, KindRecord{r.Kind, Record(r)})
		}
	}
	return found, nil
}
