package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
)

// propose opens a confirmation, and returns its form.
func (f fixture) propose(path, question string) url.Values {
	f.t.Helper()
	body := f.get(path)
	if !strings.Contains(body, "<h1>"+question+"</h1>") {
		f.t.Fatalf("%s does not ask %q:\n%s", path, question, body)
	}
	return url.Values{"plan": captures(`name="plan" value="(\w+)"`, body)}
}

// confirm posts the form, and wants the parts on the page of its outcome.
func (f fixture) confirm(form url.Values, parts ...string) {
	f.t.Helper()
	path := f.ask("http://localhost/confirm", form).Header().Get("Location")
	if path == "" {
		f.t.Error("the confirmation was refused")
		return
	}
	p, _ := f.console.plans.find(form.Get("plan"))
	<-p.done
	f.want(strings.TrimPrefix(path, f.console.root), parts...)
}

func TestAFilteredListIsChangedAsItWasCounted(t *testing.T) {
	f := newFixture(t)
	for i := range 35 {
		f.put(table.Effect{ID: fmt.Sprint("fx_", i), Address: shop, State: table.Dead})
	}
	f.put(table.Effect{ID: "fx_other", Address: shop + "/other", State: table.Dead})
	form := f.propose("/effects/dismiss?state=dead&target="+shop, "Dismiss 35 effects?")
	f.wantState("fx_0", table.Dead)
	f.put(table.Effect{ID: "fx_later", Address: shop, State: table.Dead})

	var clicks sync.WaitGroup
	for range 2 {
		clicks.Go(func() { f.confirm(form, "notice good", "35 dismissed.") })
	}
	clicks.Wait()
	f.wantState("fx_34", table.Dismissed)
	f.wantState("fx_other", table.Dead)
	f.wantState("fx_later", table.Dead)
	if w := f.ask("http://localhost/effects/retry?state=uncertain", nil); w.Code != http.StatusConflict {
		t.Errorf("an empty list gets %d", w.Code)
	}
}

func TestAnEmailGoesAgainOnlyOnceAndOnlyWhenTicked(t *testing.T) {
	f := newFixture(t)
	email := table.Effect{ID: "fx_1", Type: "email", Address: buyer, State: table.Sent}
	f.put(email)
	form, otherTab := f.propose("/effects/retry?id=fx_1", "Retry 1 effect?"), f.propose("/effects/retry?id=fx_1", "Retry 1 effect?")
	if w := f.ask("http://localhost/confirm", form); w.Code != http.StatusConflict {
		t.Errorf("without the tick, the form gets %d", w.Code)
	}
	f.wantState("fx_1", table.Sent)

	form.Set("again", "on")
	otherTab.Set("again", "on")
	f.confirm(form, "1 scheduled")
	f.wantState("fx_1", table.Pending)
	email.Due = time.Now()
	f.put(email)
	f.confirm(form, "1 scheduled")
	f.confirm(otherTab, "notice failed", "1 refused")
	f.wantState("fx_1", table.Sent)
}

func TestARetryHoldsIfTheWorkerFailedMeanwhileAndNotIfItSucceeded(t *testing.T) {
	f := newFixture(t)
	for state, outcome := range map[string]string{table.Pending: "1 scheduled", table.Dead: "1 scheduled", table.Sent: "1 skipped"} {
		f.put(table.Effect{ID: "fx_1", Address: shop, State: table.Pending})
		form := f.propose("/effects/retry?id=fx_1", "Retry 1 effect?")
		f.put(table.Effect{ID: "fx_1", Address: shop, State: state, Attempts: 2, Due: time.Now().Add(time.Hour)})
		f.confirm(form, outcome)
	}
}

func TestAnAlertShowsUntilItIsDismissed(t *testing.T) {
	f := newFixture(t)
	f.commit(f.Table.PutRecord(table.Record{Kind: worker.KindAlert, ID: "a&1"}, []byte(`{"message":"No owner.","event":"stripe:evt_1"}`)))
	f.want("/", "No owner.", "<b>1</b>Alerts")
	f.confirm(f.propose("/alerts/dismiss?id=a%261", "Dismiss 1 alert?"), "1 dismissed")
	f.want("/alerts", "No alerts")
}

func TestAnAlertThatWasRaisedAnewIsNotDismissedUnseen(t *testing.T) {
	f := newFixture(t)
	f.commit(f.Table.PutRecord(table.Record{Kind: worker.KindAlert, ID: "a"}, []byte(`{"message":"No owner."}`)))
	form := f.propose("/alerts/dismiss", "Dismiss 1 alert?")
	seen, err := f.Table.Record(t.Context(), worker.KindAlert, "a")
	if err != nil {
		t.Fatal(err)
	}
	f.commit(f.Table.PutRecord(seen, []byte(`{"message":"A bad number."}`)))
	f.confirm(form, "notice failed", "1 refused")
	f.want("/alerts", "A bad number.")
}

// putEvent stores stripe:evt_1 in a state, in place of the attempt that it had.
func (f fixture) putEvent(state, attempt, replaced string) {
	f.t.Helper()
	claim := table.Claim{Key: "stripe:evt_1", Type: "invoice.paid", State: state, Attempt: attempt, Claimed: time.Now()}
	payload, err := f.Table.PutPayload(pack.Seal(event.Event{Type: claim.Type, Time: time.Now(), Body: []byte("{}")}), claim, false)
	f.check(err)
	f.commit(f.Table.PutClaim(claim, replaced), payload)
}

func TestAnEventThatFailsOnOrIsBookedAfterAllIsNoSuccess(t *testing.T) {
	f := newFixture(t)
	f.putEvent(table.Retrying, "first", "")
	dismissal := f.propose("/events/dismiss?id=evt_1", "Dismiss 1 event?")
	f.Intercept(func(c awstest.Call) awstest.Reply {
		if strings.HasPrefix(c.Op, "SendMessage") {
			f.putEvent(table.Retrying, "second", "first") // the worker's own next attempt
		}
		return c.Forward()
	})
	f.confirm(f.propose("/events/retry?id=evt_1", "Retry 1 event?"), "notice failed", "1 retrying")
	f.putEvent(table.Applied, "third", "second")
	f.confirm(dismissal, "notice failed", "1 refused", "is applied")
}

func TestAnOldTabDoesNotRetryAnEventThatWasDismissedSince(t *testing.T) {
	f := newFixture(t)
	f.putEvent(table.Failed, "first", "")
	oldTab := f.propose("/events/retry?state=failed", "Retry 1 event?")
	f.confirm(f.propose("/events/dismiss?id=evt_1", "Dismiss 1 event?"), "1 dismissed")
	f.confirm(oldTab, "notice failed", "1 refused")
	f.want("/", "<b>0</b>Queued")
}

func TestAConfirmationSaysWhatHappensToEachKindOfEffect(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_email", Type: "email", Address: buyer, State: table.Uncertain})
	f.put(table.Effect{ID: "fx_timer", Type: "timer:cancel", Address: "timer:cancel", State: table.Scheduled, Due: time.Now().Add(time.Hour)})
	f.want("/effects/retry?id=fx_timer", "A timer fires at once")
	f.want("/effects/dismiss?id=fx_timer", "A dismissed timer never fires")
	f.want("/effects/dismiss?id=fx_email", "may have arrived")
}

func TestATargetsPathIsMatchedInItsOwnCase(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_1", Address: "https://shop.example/Orders", State: table.Dead})
	f.put(table.Effect{ID: "fx_2", Address: shop, State: table.Dead})
	f.put(table.Effect{ID: "fx_3", Type: "email", Address: buyer, State: table.Dead})
	f.propose("/effects/dismiss?state=dead&target=https://shop.example/Orders", "Dismiss 1 effect?")
	f.propose("/effects/dismiss?state=dead&target=Buyer@Example.com", "Dismiss 1 effect?")
}

func TestADoubleClickSendsOneSample(t *testing.T) {
	f := newFixture(t)
	sent, none := 0, func() int { return 0 }
	f.console = New(f.AWS, f.Name, &Playground{
		Emails: func() []local.Email { return nil }, Orders: none, Duplicates: none,
		Send: func(context.Context, string) error { sent++; return nil },
	})
	for range 2 {
		form := url.Values{"sample": {"payment"}, "form": captures(`name="form" value="(\w+)"`, f.get("/"))}
		f.ask("http://localhost/send", form)
		f.ask("http://localhost/send", form)
	}
	if sent != 2 {
		t.Errorf("two double clicks sent %d samples", sent)
	}
}

func TestAPlanCountsOnlyWhatItsActionSuits(t *testing.T) {
	f := newFixture(t)
	f.put(table.Effect{ID: "fx_order", Address: shop, State: table.Dead})
	f.put(table.Effect{ID: "fx_task", Type: "task:ship.failed", Address: "task:ship", State: table.Dead, Outcome: table.Failed})
	f.put(table.Effect{ID: "fx_timer", Type: "timer:cancel", Address: "timer:cancel", State: table.Scheduled})
	f.propose("/effects/dismiss?state=dead", "Dismiss 2 effects?")
	f.confirm(f.propose("/effects/retry?state=dead", "Retry 1 effect?"), "notice good")
	f.want("/effects?state=scheduled", `id="dismiss"`)
}
