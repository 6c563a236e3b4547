// Package records reads the records that handlers keep, from any Go program. It never writes.
package records

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/table"
)

// Client reads one stack's records. It is safe for concurrent use, and needs the rights
// dynamodb:BatchGetItem on the table and dynamodb:Query on its indexes.
type Client struct{ table *table.Table }

// New returns a client for the stack with that name. It makes no call.
func New(cfg aws.Config, stack string) *Client { return &Client{table.New(cfg, stack)} }

// Record is a record as a handler last put it.
type Record struct {
	Kind, ID string
	// Version rises with each change.
	Version int64
	Data    json.RawMessage
}

// Decode reads Data.
func (r Record) Decode(into any) error {
	if err := json.Unmarshal(r.Data, into); err != nil {
		return fmt.Errorf("read %s record %s: %w", r.Kind, r.ID, err)
	}
	return nil
}

// Get reads a record into a value, as JSON, and sees every commit that has finished. It returns
// the record's version, which is 0 if the record does not exist.
func (c *Client) Get(ctx context.Context, kind, id string, into any) (version int64, err error) {
	r, err := c.table.Record(ctx, kind, id)
	if err != nil || r.Data == nil {
		return 0, err
	}
	return r.Version, view(r).Decode(into)
}

// List yields the records of one kind. It reads an index, so a record that was made a moment ago
// may be missing. An error is the last element.
func (c *Client) List(ctx context.Context, kind string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range c.table.Records(ctx, kind) {
			if !yield(view(r), err) {
				return
			}
		}
	}
}

func view(r table.Record) Record {
	return Record{Kind: r.Kind, ID: r.ID, Version: r.Version, Data: r.Data}
}
