// Package dedupe applies each event once, by claiming it in the same DynamoDB transaction as its writes.
//
// Most programs want package worker. Use a Guard to get the same guarantee for events that reach
// you some other way.
package dedupe

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/table"
)

var (
	// ErrDuplicate means that the event had been claimed already.
	ErrDuplicate = commit.ErrDuplicate
	// ErrUnavailable marks a failure that is not the event's fault. The event may or may not have
	// been applied; apply it again later.
	ErrUnavailable = commit.ErrUnavailable
	// ErrInvalid marks work that can never be committed, such as an event without an ID or a time,
	// or too many or too large writes.
	ErrInvalid = table.ErrInvalid
)

// Guard applies events to one table. It is safe for concurrent use.
type Guard struct{ guard *commit.Guard }

// New returns a Guard on the table that `hookonce setup` or the Terraform module made.
func New(cfg aws.Config, tableName string) *Guard {
	return &Guard{commit.New(table.New(cfg, tableName))}
}

// Apply runs work and commits what it staged together with the event's claim, or commits nothing.
// For an event that has a claim it returns ErrDuplicate without running work. An error of work is
// returned as it is.
//
// Work runs again whenever something that it read has changed, so it must do nothing to the
// outside world.
func (g *Guard) Apply(ctx context.Context, e event.Event, work func(*Tx) error) error {
	return g.guard.Apply(ctx, commit.Request{Event: e}, func(tx *commit.Tx) error { return work(&Tx{tx}) })
}

// Tx stages the writes of one attempt. Nothing is written until the work has returned nil. A
// method that fails dooms the attempt, whatever the work returns, so most have no error to check.
// A Tx is for one goroutine.
type Tx struct{ tx *commit.Tx }

// Get reads a record into a value, as JSON, and sees what this attempt has put. If the record
// changes or appears before the commit, the work runs again.
func (t *Tx) Get(kind, id string, into any) (found bool, err error) { return t.tx.Get(kind, id, into) }

// Put stages value, which must marshal to a JSON object, as the record. It returns the version
// that the record has after the commit, which rises with each commit that changes it.
func (t *Tx) Put(kind, id string, value any) (version int64) { return t.tx.Put(kind, id, value) }

// Delete stages the removal of a record, and returns the version of that change.
func (t *Tx) Delete(kind, id string) (version int64) { return t.tx.Delete(kind, id) }

// Once reports whether this is the first committed event to ask for the business key. Within one
// attempt only the first call for a key is true. Keys never expire.
func (t *Tx) Once(key string) bool { return t.tx.Once(key) }

// Write stages any write to a table of your own in the same account and region. If its condition
// fails, so does the attempt.
func (t *Tx) Write(item types.TransactWriteItem) { t.tx.Write(item) }

// WriteOrRerun is Write for optimistic locking: if the condition fails, the work runs again.
func (t *Tx) WriteOrRerun(item types.TransactWriteItem) { t.tx.WriteOrRerun(item) }

// AfterCommit runs f if this attempt is the one that commits. A crash can keep it from running.
func (t *Tx) AfterCommit(f func()) { t.tx.AfterCommit(f) }
