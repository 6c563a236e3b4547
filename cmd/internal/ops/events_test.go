package ops_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
)

// counting has a handler that counts its commits in the record count/all, unless it is broken.
func counting(broken *atomic.Bool) func(*worker.Mux) {
	return func(m *worker.Mux) {
		m.Handle("stripe:*", func(_ context.Context, _ event.Event, tx *worker.Tx) error {
			if broken != nil && broken.Load() {
				return worker.Permanent(errors.New("broken"))
			}
			var count struct{ N int }
			_, err := tx.Get("count", "all", &count)
			count.N++
			tx.Put("count", "all", count)
			return err
		})
	}
}

func (f fixture) wantCommits(want int64) {
	f.t.Helper()
	r, err := f.Table.Record(f.t.Context(), "count", "all")
	if got := gjson.GetBytes(r.Data, "N").Int(); err != nil || got != want {
		f.t.Fatalf("the handler committed %d times, want %d (%v)", got, want, err)
	}
}

func (f fixture) await(want ops.Counts) {
	f.t.Helper()
	awstest.Eventually(f.t, "the stack has settled", func() bool {
		status, err := f.ops.Status(f.t.Context())
		return err == nil && status.Counts == want
	})
}

func (f fixture) replay(choice ops.EventChoice, routes string, want ...string) {
	f.t.Helper()
	f.wantOutcomes(f.ops.ReplayEvents(f.t.Context(), choice, ops.Replay{Routes: f.routes(routes)}), want...)
}

func (f fixture) effectsOfFirst() []ops.Effect {
	f.t.Helper()
	story, err := f.ops.Story(f.t.Context(), "evt_1")
	f.check(err)
	return story.Effects
}

// route applies the first event, and leaves its effects pending with their leases ended.
func (f fixture) route(routes string) {
	f.t.Helper()
	f.check(f.worker(routes).Apply(f.t.Context(), stripeEvent("evt_1")))
	for _, view := range f.effectsOfFirst() {
		e := f.effect(view.ID)
		e.HeldUntil = time.Time{}
		f.check(f.Table.Swap(f.t.Context(), e.Token, e))
	}
}

var first = ops.EventChoice{Names: []string{"evt_1"}}

func TestAFailedEventIsRetriedByTheWorker(t *testing.T) {
	f := newFixture(t)
	broken := f.fail(stripeEvent("evt_1"))
	f.run(f.worker("", counting(broken)))

	f.wantOutcomes(f.ops.RetryEvents(t.Context(), first, time.Minute), table.Failed)
	broken.Store(false)
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), ops.EventChoice{}, time.Minute), table.Applied)
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), ops.EventChoice{Names: []string{"stripe:evt_1", "evt_2"}}, 0), ops.Skipped, ops.Refused)
	f.wantCommits(1)
}

// fail stores the event as failed, and returns the switch of the handler that failed it.
func (f fixture) fail(e event.Event) *atomic.Bool {
	f.t.Helper()
	var broken atomic.Bool
	broken.Store(true)
	events, err := f.Queues.Open(f.t.Context(), queue.Events)
	f.check(err)
	f.check(events.Send(f.t.Context(), queue.Job{Event: e}))
	defer f.run(f.worker("", counting(&broken)))()
	f.await(ops.Counts{EventsFailed: 1})
	return &broken
}

func TestADismissedEventIsAppliedOnlyByALaterRetry(t *testing.T) {
	f := newFixture(t)
	broken := f.fail(stripeEvent("evt_1"))
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), first, 0), ops.Queued)
	f.wantOutcomes(f.ops.DismissEvents(t.Context(), ops.EventChoice{DryRun: true}), ops.Dismissed)
	f.wantHeld(true)
	f.wantOutcomes(f.ops.DismissEvents(t.Context(), ops.EventChoice{}), ops.Dismissed)
	f.wantHeld(false)

	broken.Store(false)
	w := f.worker("", counting(broken))
	if err := w.Apply(t.Context(), stripeEvent("evt_1")); !errors.Is(err, dedupe.ErrDuplicate) {
		t.Errorf("a repeat gives %v", err)
	}
	f.run(w)
	f.await(ops.Counts{})
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), ops.EventChoice{}, 0))
	f.wantCommits(0)

	f.wantOutcomes(f.ops.RetryEvents(t.Context(), first, time.Minute), table.Applied)
	f.wantOutcomes(f.ops.DismissEvents(t.Context(), ops.EventChoice{Names: []string{"evt_1", "evt_2"}}), ops.Skipped, ops.Refused)
	f.wantCommits(1)
}

func TestRetriesWaitForAWorkerAndApplyOnce(t *testing.T) {
	f := newFixture(t)
	receiver := local.NewReceiver(nil)
	t.Cleanup(receiver.Close)
	f.check(f.worker("").Apply(t.Context(), stripeEvent("evt_1")))

	f.wantOutcomes(f.ops.RetryEvents(t.Context(), ops.EventChoice{Names: first.Names, DryRun: true}, 0), ops.Queued)
	f.await(ops.Counts{})
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), first, 0), ops.Queued)
	f.wantOutcomes(f.ops.RetryEvents(t.Context(), first, 0), ops.Queued)
	f.replay(first, "*="+receiver.URL, ops.Scheduled)

	f.run(f.worker("*="+receiver.URL, counting(nil)))
	f.await(ops.Counts{})
	f.wantCommits(1)
	if calls := receiver.Calls(); len(calls) != 1 {
		t.Errorf("%d calls, want 1", len(calls))
	}
}

func TestReplayKeepsKeysAndRunsNoHandler(t *testing.T) {
	f := newFixture(t)
	receiver := local.NewReceiver(nil)
	t.Cleanup(receiver.Close)
	old, both := "*="+receiver.URL+"/old", "*="+receiver.URL+"/old *="+receiver.URL+"/new"
	w := f.worker(old, counting(nil))
	events, err := f.Queues.Open(t.Context(), queue.Events)
	f.check(err)
	f.check(events.Send(t.Context(), queue.Job{Event: stripeEvent("evt_1")}))
	stop := f.run(w)
	f.await(ops.Counts{})
	awstest.Eventually(t, "the call is recorded", func() bool { return f.effectsOfFirst()[0].State == table.Sent })
	stop()

	f.replay(ops.EventChoice{DryRun: true}, both, ops.Scheduled, ops.Scheduled)
	f.replay(ops.EventChoice{}, both, ops.Scheduled, ops.Scheduled)
	f.replay(first, both, ops.Skipped, ops.Skipped)
	f.run(w)
	f.await(ops.Counts{})

	effects := f.effectsOfFirst()
	var keys []string
	for _, call := range receiver.Calls() {
		keys = append(keys, call.Key)
	}
	if len(effects) != 2 || !slices.Equal(slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values([]string{effects[0].ID, effects[0].ID, effects[1].ID}))) {
		t.Errorf("calls had the keys %q, and the effects are %+v", keys, effects)
	}
	f.wantCommits(1)
}

func TestReplayToAMendedAddressKeepsTheFirstKey(t *testing.T) {
	f := newFixture(t)
	f.route("*=" + hook)
	id := ops.EffectChoice{IDs: []string{f.effectsOfFirst()[0].ID}}
	f.wantOutcomes(f.ops.RetryEffects(t.Context(), id, f.retryTo(hook+"/mended?token=old")), ops.Scheduled)

	for _, token := range []string{"old", "rotated"} {
		f.wantOutcomes(f.ops.DismissEffects(t.Context(), id), ops.Dismissed)
		f.replay(first, "*="+hook+"/mended?token="+token, ops.Scheduled)
		if effects := f.effectsOfFirst(); len(effects) != 1 || effects[0].ID != id.IDs[0] || effects[0].State != table.Pending {
			t.Errorf("with the %s token, effects are %+v", token, effects)
		}
	}
}

func TestReplayKeepsApartReceiversThatDifferOnlyInTheQuery(t *testing.T) {
	f := newFixture(t)
	a, b, c := hook+"?shop=a", hook+"?shop=b", hook+"?shop=c"
	f.route("*=" + a + " *=" + b)
	toA, toB := f.effectsOfFirst()[0].ID, f.effectsOfFirst()[1].ID
	routeA, routeB := f.effect(toA).Route, f.effect(toB).Route
	both := ops.EffectChoice{IDs: []string{toA, toB}}
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), both), ops.Dismissed, ops.Dismissed)

	f.replay(first, "sns:*="+a+" *="+b, ops.Scheduled)
	f.replay(first, "*="+c+" *="+a+" *="+b, ops.Refused, ops.Scheduled, ops.Skipped)
	if gotA, gotB := f.effect(toA), f.effect(toB); gotA.Route != routeA || gotB.Route != routeB || routeA == routeB {
		t.Errorf("the keys now lead to the routes %s and %s", gotA.Route, gotB.Route)
	}
}

func TestHistoryIsReplayedOnlyByName(t *testing.T) {
	f := newFixture(t)
	early, backfilled := stripeEvent("evt_1"), stripeEvent("evt_2")
	early.Time, backfilled.Backfill = time.Now().Add(-time.Hour), true
	w, err := worker.New(t.Context(), worker.Config{AWS: f.AWS, Name: f.Name, StartAt: time.Now().Add(-time.Minute)})
	f.check(err)
	f.check(errors.Join(w.Apply(t.Context(), early), w.Apply(t.Context(), backfilled)))

	f.replay(ops.EventChoice{}, "*="+hook, ops.Skipped, ops.Skipped)
	f.replay(first, "sns:*="+hook, ops.Refused)
	f.await(ops.Counts{})
	f.replay(ops.EventChoice{Names: []string{"evt_1", "evt_2"}}, "*="+hook, ops.Scheduled, ops.Scheduled)
}

func TestAnErasedEventIsNeverReplayed(t *testing.T) {
	f := newFixture(t)
	f.route("")
	claim, err := f.Table.Claim(t.Context(), "stripe:evt_1")
	f.check(err)
	claim.Erased = true
	f.check(f.Table.Commit(t.Context(), []table.Write{f.Table.PutClaim(*claim, claim.Attempt)}))
	f.replay(first, "*="+hook, ops.Skipped)
	f.replay(ops.EventChoice{}, "*="+hook, ops.Skipped)
	f.await(ops.Counts{})
}

func TestARetryingEventShowsAndCanBeDismissed(t *testing.T) {
	f := newFixture(t)
	events, err := f.Queues.Open(t.Context(), queue.Events)
	f.check(err)
	f.check(events.Send(t.Context(), queue.Job{Event: stripeEvent("evt_1")}))
	stop := f.run(f.worker("", func(m *worker.Mux) {
		m.Handle("stripe:*", func(context.Context, event.Event, *worker.Tx) error { return errors.New("not yet") })
	}))
	awstest.Eventually(t, "the second failure shows", func() bool {
		story, err := f.ops.Story(t.Context(), "evt_1")
		return err == nil && story.State == table.Retrying && story.Failures >= 2 && strings.Contains(story.Error, "not yet")
	})
	stop()
	if status, err := f.ops.Status(t.Context()); err != nil || status.EventsRetrying != 1 {
		t.Errorf("status is %+v, %v", status, err)
	}
	f.wantOutcomes(f.ops.DismissEvents(t.Context(), first), ops.Dismissed)
	f.run(f.worker("", counting(nil)))
	f.await(ops.Counts{})
	f.wantCommits(0)
}

func largeEvent() event.Event {
	large := stripeEvent("evt_1")
	large.Body = make([]byte, 64<<10)
	rand.Read(large.Body)
	return large
}

func (f fixture) wantHeld(want bool) {
	f.t.Helper()
	out, err := dynamodb.NewFromConfig(f.AWS).GetItem(f.t.Context(), &dynamodb.GetItemInput{
		TableName: &f.Name, Key: map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: "payload#stripe:evt_1"}},
	})
	f.check(err)
	if held := out.Item != nil && out.Item["expires"] == nil; held != want {
		f.t.Fatalf("held is %t, want %t", held, want)
	}
}

func TestALargePayloadIsHeldWhileAnEffectNeedsIt(t *testing.T) {
	f := newFixture(t)
	f.check(f.worker("").Apply(t.Context(), largeEvent()))

	f.wantHeld(false)
	f.replay(first, "*="+hook, ops.Scheduled)
	f.wantHeld(true)
	id := ops.EffectChoice{IDs: []string{f.effectsOfFirst()[0].ID}}
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), id), ops.Dismissed)
	f.wantHeld(false)
	f.wantOutcomes(f.ops.RetryEffects(t.Context(), id, ops.Retry{}), ops.Scheduled)
	f.wantHeld(true)
}

func TestDismissingAnEventKeepsThePayloadThatAnEffectNeeds(t *testing.T) {
	f := newFixture(t)
	f.fail(largeEvent())
	f.replay(first, "*="+hook, ops.Scheduled)

	f.wantOutcomes(f.ops.DismissEvents(t.Context(), first), ops.Dismissed)
	f.wantHeld(true)
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), ops.EffectChoice{IDs: []string{f.effectsOfFirst()[0].ID}}), ops.Dismissed)
	f.wantHeld(false)
}
