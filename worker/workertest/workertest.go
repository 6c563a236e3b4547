// Package workertest runs handlers in a test, on an AWS that is embedded in the process.
//
//	stack := workertest.New(t, billing.Register, orders)
//	stack.Deliver(workertest.Stripe("invoice.paid", `{"id": "in_1", "amount_paid": 2000, "currency": "usd"}`))
//	emails := stack.Emails()
//
// Every event has its first commit canceled, so that its handlers run again, and is then delivered
// a second time. A handler that is not safe to repeat shows it here.
package workertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/outbox"
)

// Stack is a worker with an empty table of its own. Its emails and facts are kept for inspection
// and never sent. Its methods fail the test on any error. Stacks may run in parallel tests.
type Stack struct {
	// DynamoDB reaches the tables made with CreateTable, under the names that they have in
	// production. Give it to handlers that read them.
	DynamoDB *dynamodb.Client

	tb       testing.TB
	cfg      worker.Config
	register []func(*worker.Mux)
	tables   map[string][]string
	rerun    atomic.Bool
	run      atomic.Pointer[run]
}

// run is one life of the stack's tables.
type run struct {
	name   string
	worker *worker.Worker
	table  *table.Table
	// What has been committed, in order. A record stands once for each of its versions.
	records []table.Record
	effects []table.Effect
}

// New starts a stack with the given handlers, and with mail on.
func New(tb testing.TB, register ...func(*worker.Mux)) *Stack {
	tb.Helper()
	return NewWith(tb, worker.Config{}, register...)
}

// NewWith is New with the Welcome, Templates, StartAt and Outbox.MailFrom of cfg.
func NewWith(tb testing.TB, cfg worker.Config, register ...func(*worker.Mux)) *Stack {
	tb.Helper()
	s := &Stack{tb: tb, register: register, tables: map[string][]string{}}
	awsConfig := local.AWS()
	awsConfig.APIOptions = append(awsConfig.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("workertest", s.intercept), middleware.Before)
	})
	s.DynamoDB = dynamodb.NewFromConfig(awsConfig)
	s.cfg = worker.Config{
		AWS: awsConfig, Welcome: cfg.Welcome, Templates: cfg.Templates, StartAt: cfg.StartAt,
		Log: slog.New(slog.NewTextHandler(tb.Output(), nil)),
		Outbox: outbox.Config{
			Routes:        "*=http://127.0.0.1/never-called",
			SigningSecret: "whsec_" + rand.Text() + "000000",
			MailURL:       "ses://",
			MailFrom:      cmp.Or(cfg.Outbox.MailFrom, "Shop <billing@example.com>"),
		},
	}
	s.reset()
	return s
}

// reset replaces all tables with empty ones.
func (s *Stack) reset() {
	s.tb.Helper()
	r := &run{name: "hookonce-" + rand.Text()}
	r.table = table.New(local.AWS(), r.name)
	s.run.Store(r)
	s.check(r.table.Create(s.tb.Context()))
	for name, keys := range s.tables {
		s.CreateTable(name, keys...)
	}
	cfg := s.cfg
	cfg.Name = r.name
	var err error
	r.worker, err = worker.New(s.tb.Context(), cfg, s.register...)
	s.check(err)
}

// Register adds handlers that need the stack itself, such as its DynamoDB client. It empties the stack.
func (s *Stack) Register(register ...func(*worker.Mux)) {
	s.tb.Helper()
	s.register = slices.Concat(s.register, register)
	s.reset()
}

// CreateTable makes a table of your own, with a partition key and perhaps a sort key, both strings.
func (s *Stack) CreateTable(name string, keys ...string) {
	s.tb.Helper()
	if len(keys) != 1 && len(keys) != 2 {
		s.tb.Fatalf("table %s needs the name of its partition key, and perhaps of its sort key", name)
	}
	in := &dynamodb.CreateTableInput{TableName: &name, BillingMode: types.BillingModePayPerRequest}
	for i, role := range []types.KeyType{types.KeyTypeHash, types.KeyTypeRange}[:len(keys)] {
		in.KeySchema = append(in.KeySchema, types.KeySchemaElement{AttributeName: &keys[i], KeyType: role})
		in.AttributeDefinitions = append(in.AttributeDefinitions,
			types.AttributeDefinition{AttributeName: &keys[i], AttributeType: types.ScalarAttributeTypeS})
	}
	_, err := s.DynamoDB.CreateTable(s.tb.Context(), in)
	s.check(err)
	s.tables[name] = keys
}

// Deliver applies the events in order, and fails the test if a handler fails.
func (s *Stack) Deliver(events ...event.Event) {
	s.tb.Helper()
	for _, e := range events {
		if err := s.Try(e); err != nil {
			s.tb.Fatalf("%s (%s): %v", e.Key(), e.Type, err)
		}
	}
}

// Try is Deliver for an event that may fail. It returns the handler's error, and then nothing is stored.
func (s *Stack) Try(e event.Event) error {
	s.tb.Helper()
	r := s.run.Load()
	s.rerun.Store(true)
	defer s.rerun.Store(false)
	err := r.worker.Apply(s.tb.Context(), e)
	if errors.Is(err, dedupe.ErrDuplicate) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.worker.Apply(s.tb.Context(), e); !errors.Is(err, dedupe.ErrDuplicate) {
		s.tb.Fatalf("the second delivery of %s was not a duplicate: %v", e.Key(), err)
	}
	return nil
}

func (s *Stack) intercept(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	transaction, commit := in.Parameters.(*dynamodb.TransactWriteItemsInput)
	if commit && s.rerun.Swap(false) {
		return middleware.InitializeOutput{}, middleware.Metadata{}, &types.TransactionCanceledException{
			CancellationReasons: []types.CancellationReason{{Code: aws.String("TransactionConflict")}},
		}
	}
	if commit {
		if err := s.checkDistinct(transaction.TransactItems); err != nil {
			return middleware.InitializeOutput{}, middleware.Metadata{}, err
		}
	}
	r := s.run.Load()
	in.Parameters = r.withOwnTables(in.Parameters)
	out, metadata, err := next.HandleInitialize(ctx, in)
	if commit && err == nil {
		records, effects := r.table.Written(transaction.TransactItems)
		r.records, r.effects = append(r.records, records...), append(r.effects, effects...)
	}
	return out, metadata, err
}

func (s *Stack) check(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}
