package workertest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

type seats struct{ N int }

// keep stores a count of seats under a rule for choosing between the old one and the new.
func keep(choose func(old, sent int) int) func(*worker.Mux) {
	return func(m *worker.Mux) {
		m.Emits("shop:changed")
		m.Handle("*", func(_ context.Context, e event.Event, tx *worker.Tx) error {
			var old, sent seats
			if _, err := tx.Get("seats", "a", &old); err != nil {
				return err
			}
			if err := e.Decode(&sent); err != nil {
				return err
			}
			if next := (seats{choose(old.N, sent.N)}); next != old {
				tx.Emit(worker.Fact{Type: "shop:changed", Version: tx.Put("seats", "a", next), Data: next})
			}
			if tx.Once("hello") {
				tx.Email(worker.Email{To: "buyer@example.com", Text: "Hello."})
				tx.Write(types.TransactWriteItem{Put: &types.Put{
					TableName: new("greeted"), ConditionExpression: new("attribute_not_exists(id)"),
					Item: map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "a"}},
				}})
			}
			return nil
		})
	}
}

var (
	greatest = keep(func(old, sent int) int { return max(old, sent) })
	latest   = keep(func(_, sent int) int { return sent })
	events   = []event.Event{workertest.Stripe("a.first", seats{1}), workertest.SNS("second", `{"N": 2}`), workertest.SQS(seats{3})}
)

func TestEachEventIsRerunAndRepeatedYetCommittedOnce(t *testing.T) {
	t.Parallel()
	runs := 0
	stack := workertest.New(t, greatest, func(m *worker.Mux) {
		m.Handle("*", func(context.Context, event.Event, *worker.Tx) error { runs++; return nil })
	})
	stack.CreateTable("greeted", "id")
	stack.Deliver(events...)

	var stored seats
	facts := stack.Facts("shop:changed")
	if !stack.Record("seats", "a", &stored) || stored.N != 3 || runs != 6 || len(stack.Records("seats")) != 1 || len(stack.Emails()) != 1 ||
		len(facts) != 3 || facts[2].Version <= facts[1].Version || string(facts[2].Data) != `{"N":3}` || fmt.Sprint(stack.Items("greeted")) != "[map[id:a]]" {
		t.Errorf("%d runs gave %+v, %+v, %+v and %v", runs, stored, stack.Emails(), facts, stack.Items("greeted"))
	}
	if _, notJSON := errors.AsType[*json.SyntaxError](stack.Try(workertest.SQS("not JSON"))); !notJSON {
		t.Error("Try did not return the handler's error")
	}
}

func TestWhatWouldFailInProductionFailsHere(t *testing.T) {
	t.Parallel()
	key := map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: "a"}}
	for want, mistake := range map[string]func(*worker.Tx){
		"two writes to one item": func(tx *worker.Tx) {
			tx.Write(types.TransactWriteItem{Delete: &types.Delete{TableName: new("greeted"), Key: key}})
		},
		"was not declared":     func(tx *worker.Tx) { tx.Emit(worker.Fact{Type: "shop:chnaged"}) },
		"not a usable address": func(tx *worker.Tx) { tx.Email(worker.Email{To: "buyer", Text: "Hello."}) },
	} {
		stack := workertest.New(t, greatest, func(m *worker.Mux) {
			m.Handle("*", func(_ context.Context, _ event.Event, tx *worker.Tx) error { mistake(tx); return nil })
		})
		stack.CreateTable("greeted", "id")
		if err := stack.Try(events[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// failure records what would have failed a test.
type failure struct {
	testing.TB
	text string
}

func (f *failure) Fatalf(format string, args ...any) {
	f.text = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEveryOrderNamesTheOrdersThatDiffer(t *testing.T) {
	t.Parallel()
	everyOrder := func(register func(*worker.Mux), perChange ...string) string {
		f := &failure{TB: t}
		var test sync.WaitGroup
		test.Go(func() {
			stack := workertest.New(f, register)
			stack.CreateTable("greeted", "id")
			stack.EveryOrder(events, perChange...)
		})
		test.Wait()
		return f.text
	}
	if got := everyOrder(greatest, "shop:changed"); got != "" {
		t.Errorf("a handler that is right in any order fails with %s", got)
	}
	if got := everyOrder(greatest); !strings.Contains(got, "facts shop:changed\n  A: 3\n  B: 2") {
		t.Errorf("got %s", got)
	}
	want := "A: 1 a.first, 2 second, 3 message\nB: 1 a.first, 3 message, 2 second\nrecord seats a\n  A: {\"N\":3}\n  B: {\"N\":2}"
	if got := everyOrder(latest, "shop:changed"); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}
