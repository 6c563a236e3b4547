package ops_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

func TestOnlyAnEmailThatCannotHaveArrivedIsRetriedInBulk(t *testing.T) {
	soon, past := time.Now().Add(time.Hour), time.Now().Add(-time.Hour)
	for name, tc := range map[string]struct {
		effect             table.Effect
		bulk, named, again string
	}{
		"dead":          {table.Effect{State: table.Dead}, ops.Scheduled, ops.Scheduled, ops.Scheduled},
		"backing off":   {table.Effect{State: table.Pending, Due: soon}, ops.Scheduled, ops.Scheduled, ops.Scheduled},
		"uncertain":     {table.Effect{State: table.Uncertain}, ops.Skipped, ops.Refused, ops.Scheduled},
		"sent":          {table.Effect{State: table.Sent}, ops.Skipped, ops.Refused, ops.Scheduled},
		"dismissed":     {table.Effect{State: table.Dismissed, InDoubt: true}, ops.Skipped, ops.Refused, ops.Scheduled},
		"being sent":    {table.Effect{State: table.Pending, InDoubt: true, HeldUntil: soon}, ops.Skipped, ops.Skipped, ops.Skipped},
		"lease ran out": {table.Effect{State: table.Pending, InDoubt: true, HeldUntil: past}, ops.Skipped, ops.Refused, ops.Scheduled},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			tc.effect.ID, tc.effect.Address = "fx_1", buyer
			try := func(choice ops.EffectChoice, again bool, want string) {
				t.Helper()
				before := f.put(tc.effect)
				f.wantOutcomes(f.ops.RetryEffects(t.Context(), choice, ops.Retry{Again: again}), want)
				if after := f.effect("fx_1"); (after.Token != before.Token) != (want == ops.Scheduled) {
					t.Errorf("after %s the effect is %+v", want, after)
				}
			}
			try(ops.EffectChoice{Filter: ops.EffectFilter{States: ops.EffectStates, Target: ops.AnyEmail}}, true, tc.bulk)
			try(ops.EffectChoice{IDs: []string{"fx_1", "fx_1"}}, false, tc.named)
			try(ops.EffectChoice{IDs: []string{"fx_1"}}, true, tc.again)
		})
	}
}

func TestRetryLosesToAWorkerThatTakesTheEmailFirst(t *testing.T) {
	f := newFixture(t)
	e := f.put(table.Effect{ID: "fx_1", Address: buyer, State: table.Pending})
	lease := sync.OnceValue(func() error {
		e.Token, e.HeldUntil = "lease", time.Now().Add(time.Minute)
		return f.Table.Swap(t.Context(), "worker", e)
	})
	f.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "PutItem" && lease() != nil {
			return awstest.Lost
		}
		return c.Forward()
	})
	f.wantOutcomes(f.ops.RetryEffects(t.Context(), ops.EffectChoice{Filter: ops.EffectFilter{Target: buyer}}, ops.Retry{}), ops.Skipped)
	if got := f.effect("fx_1"); got.Token != "lease" || !got.Held() {
		t.Errorf("the lease was broken: %+v", got)
	}
}

func TestBacklogIsMovedAndWokenAtThePace(t *testing.T) {
	f := newFixture(t)
	const backlog, mended = 150, "http://user:hush@127.0.0.1/mended?token=hush"
	for i := range backlog {
		f.put(table.Effect{ID: fmt.Sprint("fx_", i), Address: hook + "?token=hush", State: []string{table.Dead, table.Pending}[i%2], Created: time.Now()})
	}
	f.put(table.Effect{ID: "fx_old", Address: hook, State: table.Dead})
	f.put(table.Effect{ID: "fx_sent", Address: hook, State: table.Sent, Created: time.Now()})
	f.put(table.Effect{ID: "fx_other", Address: hook + "2", State: table.Dead, Created: time.Now()})

	choice := ops.EffectChoice{Filter: ops.EffectFilter{Target: hook, Since: time.Now().Add(-time.Hour)}}
	retry := f.retryTo(mended)
	retry.Pace = 2
	changes := all(t, f.ops.RetryEffects(t.Context(), choice, retry))
	if len(changes) != backlog || strings.Contains(fmt.Sprint(changes), "hush") {
		t.Fatalf("%d changes: %+v", len(changes), changes)
	}
	var dues []time.Time
	for i := range backlog {
		e := f.effect(fmt.Sprint("fx_", i))
		if e.State != table.Pending || e.Address != "http://127.0.0.1/mended" || e.Failures != 0 || time.Since(e.Opened) > time.Hour {
			t.Fatalf("effect is %+v", e)
		}
		dues = append(dues, e.Due)
	}
	slices.SortFunc(dues, time.Time.Compare)
	for i := 1; i < len(dues); i++ {
		if gap := dues[i].Sub(dues[i-1]); gap != 500*time.Millisecond {
			t.Fatalf("two effects are due %s apart at a pace of 2 a second", gap)
		}
	}
}

func TestOnlyARoutedEffectIsMoved(t *testing.T) {
	f := newFixture(t)
	for address, kind := range map[string]string{buyer: "email", "postgres:hookonce": "changes", "task:ship": "task:ship", "timer:late": "timer:late"} {
		f.put(table.Effect{ID: "fx_1", Type: kind, Address: address, State: table.Dead})
		f.wantOutcomes(f.ops.RetryEffects(t.Context(), ops.EffectChoice{IDs: []string{"fx_1"}}, f.retryTo(hook)), ops.Refused)
		if got := f.effect("fx_1"); got.Address != address || got.State != table.Dead {
			t.Errorf("effect is %+v", got)
		}
	}
}

func TestDismiss(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_dead", Address: hook, State: table.Dead})
	f.put(table.Effect{ID: "fx_pending", Address: hook, State: table.Pending})
	f.put(table.Effect{ID: "fx_uncertain", Address: buyer, State: table.Uncertain})
	f.put(table.Effect{ID: "fx_sent", Address: buyer, State: table.Sent})

	byTarget := ops.EffectChoice{Filter: ops.EffectFilter{Target: hook}, DryRun: true}
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), byTarget), ops.Dismissed)
	byTarget.DryRun = false
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), byTarget), ops.Dismissed)
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), ops.EffectChoice{IDs: []string{"fx_uncertain", "fx_sent"}}), ops.Dismissed, ops.Refused)
	if status, err := f.ops.Status(t.Context()); err != nil || status.Counts != (ops.Counts{EffectsPending: 1}) {
		t.Errorf("status is %+v, %v", status, err)
	}
}

func TestAListLeavesOutWhatALaggingIndexStillShows(t *testing.T) {
	f := newFixture(t)
	e := f.put(table.Effect{ID: "fx_1", Address: hook, State: table.Dead})
	send := sync.OnceValue(func() error {
		e.State = table.Sent
		return f.Table.Swap(t.Context(), e.Token, e)
	})
	f.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "BatchGetItem" && send() != nil {
			return awstest.Lost
		}
		return c.Forward()
	})
	if got := all(t, f.ops.Effects(t.Context(), ops.EffectFilter{States: []string{table.Dead}})); len(got) != 0 {
		t.Errorf("dead effects are %+v", got)
	}
}

func TestADismissalThatAWorkerCouldOutrunIsRefused(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_1", Address: hook, State: table.Pending, HeldUntil: time.Now().Add(time.Hour)})
	pending := ops.EffectChoice{Filter: ops.EffectFilter{States: []string{table.Pending}}}
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), pending), ops.Refused)
	f.wantOutcomes(f.ops.RetryEffects(t.Context(), pending, f.retryTo(hook+"2")), ops.Refused)
}

func TestTasksAndTimersAreEffects(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_timer", Type: "timer:late", Address: "timer:late", State: table.Scheduled, Due: time.Now().Add(time.Hour)})
	f.put(table.Effect{ID: "fx_task", Type: "task:ship.done", Address: "task:ship", State: table.Sent, Outcome: table.Sent})

	listed := all(t, f.ops.Effects(t.Context(), ops.EffectFilter{}))
	if len(listed) != 1 || listed[0].Outcome != "task:fx_task" || listed[0].CanRetry() || listed[0].CanDismiss() {
		t.Errorf("effects are %+v, want the ended task alone", listed)
	}
	timers := all(t, f.ops.Effects(t.Context(), ops.EffectFilter{Target: "timer:late"}))
	if len(timers) != 1 || timers[0].Due.IsZero() {
		t.Fatalf("timers are %+v", timers)
	}
	if status, err := f.ops.Status(t.Context()); err != nil || len(status.Targets) > 0 {
		t.Errorf("a timer that is not due gives the status %+v, %v", status, err)
	}
	f.wantOutcomes(f.ops.DismissEffects(t.Context(), ops.EffectChoice{Seen: timers}), ops.Dismissed)
}

func TestAFilterThatUsesUpItsReadsCanGoOn(t *testing.T) {
	f := newFixture(t)
	for i := range 10 {
		f.put(table.Effect{ID: fmt.Sprint("fx_", i), Type: fmt.Sprint("shop:", i), Address: hook, State: table.Sent, Created: time.Unix(int64(1e9+i), 0)})
	}
	filter := ops.EffectFilter{Type: "shop:1", Page: ops.Page{MaxReads: 6}}
	found, _, err := ops.Take(f.ops.Effects(t.Context(), filter), 0)
	stop, stopped := errors.AsType[ops.ReadLimitError](err)
	if len(found) > 0 || !stopped {
		t.Fatalf("the first page has %+v, %v", found, err)
	}
	filter.Page.After = ops.ParsePosition(stop.Position.String())
	if found := all(t, f.ops.Effects(t.Context(), filter)); len(found) != 1 || found[0].ID != "fx_1" {
		t.Errorf("the second page has %+v", found)
	}
}
