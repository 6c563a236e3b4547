package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookonce/hookonce/internal/table"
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
	f.want(path, parts...)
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
