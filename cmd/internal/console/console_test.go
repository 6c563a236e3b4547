package console

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

type fixture struct {
	*awstest.Stack

	t       *testing.T
	console http.Handler
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	stack := awstest.New(t)
	return fixture{stack, t, New(ops.New(stack.AWS, stack.Name), nil)}
}

// ask gets the URL, or posts the form to it if there is one.
func (f fixture) ask(target string, form url.Values) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, target, strings.NewReader(form.Encode()))
	if form != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	w := httptest.NewRecorder()
	f.console.ServeHTTP(w, r)
	return w
}

// put returns the effect's "seen".
func (f fixture) put(address, state string, at time.Time) string {
	f.t.Helper()
	e := table.Effect{ID: "fx_1", Event: "stripe:evt_1", Address: address, State: state, Token: "t", Due: at, Body: pack.Pack([]byte(`{"text":"Hi"}`))}
	if err := f.Table.Commit(f.t.Context(), []table.Write{f.Table.PutEffect(e)}); err != nil {
		f.t.Fatal(err)
	}
	return effectPage{Effect: ops.Effect{State: state, Ended: at.UTC().Truncate(time.Millisecond)}}.Seen()
}

func TestOnlyLoopbackIsServed(t *testing.T) {
	f := newFixture(t)
	for host, allowed := range map[string]bool{
		"127.0.0.1:8081": true, "localhost:8081": true, "[::1]:8081": true,
		"example.com:8081": false, "localhost.example.com:8081": false, "127.0.0.1.example.com:8081": false, "0.0.0.0:8081": false, ":8081": false,
	} {
		if status := f.ask("http://"+host+"/", nil).Code; (status == http.StatusOK) != allowed {
			t.Errorf("Host %s gets %d", host, status)
		}
		if err := CheckListen(host); (err == nil) != allowed {
			t.Errorf("listening at %s: %v", host, err)
		}
	}
}

func TestAnEmailGoesAgainOnlyOnceAndOnlyWhenConfirmed(t *testing.T) {
	f := newFixture(t)
	const buyer, retry = "mailto:buyer@example.com", "http://localhost/effect/retry"
	form := url.Values{"id": {"fx_1"}, "seen": {f.put(buyer, table.Sent, time.Now().Add(-time.Hour))}}
	want := func(status int, state string) {
		t.Helper()
		got := f.ask(retry, form).Code
		if e, err := f.Table.Effect(t.Context(), "fx_1"); err != nil || got != status || e.State != state {
			t.Fatalf("status %d and %+v (%v), want %d and %s", got, e, err, status, state)
		}
	}
	want(http.StatusConflict, table.Sent)
	form.Set("again", "on")
	want(http.StatusSeeOther, table.Pending)
	f.put(buyer, table.Sent, time.Now())
	want(http.StatusConflict, table.Sent)
}

func TestNoPageShowsAURLsSecrets(t *testing.T) {
	f := newFixture(t)
	f.put("https://user:hush@shop.example/hook?token=hush", table.Dead, time.Now())
	for _, path := range []string{"/", "/effects", "/effect?id=fx_1", "/search?q=https://shop.example/hook"} {
		if body := f.ask("http://localhost"+path, nil).Body.String(); strings.Contains(body, "hush") || !strings.Contains(body, ">https://shop.example/hook<") {
			t.Errorf("%s is:\n%s", path, body)
		}
	}
}

func TestAMistakeGetsAPageThatSaysSo(t *testing.T) {
	f := newFixture(t)
	for path, want := range map[string]string{
		"/mailbox": "no such page", "/event?id=evt_1": "no worker has dealt with it", "/event": "not found", "/effect?id=%ff": "not found",
		"/effect/preview?id=fx_1": "not found",
	} {
		if w := f.ask("http://localhost"+path, nil); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s gets %d:\n%s", path, w.Code, w.Body)
		}
	}
	f.Intercept(func(awstest.Call) awstest.Reply { return awstest.Error(http.StatusBadRequest, "AccessDeniedException") })
	if w := f.ask("http://localhost/", nil); w.Code != http.StatusBadGateway || !strings.Contains(w.Body.String(), "AccessDenied") {
		t.Errorf("without permission the overview gets %d:\n%s", w.Code, w.Body)
	}
}

func TestTheChartStacksEachEventOnce(t *testing.T) {
	now := time.Date(2027, 1, 31, 9, 0, 30, 0, time.UTC)
	c := newChart([]ops.Event{
		{State: table.Applied, Claimed: now.Add(time.Hour)},
		{State: table.Failed, Claimed: now},
		{State: table.Applied, Claimed: now.Add(-20 * time.Minute)},
	}, now)
	minute := now.Truncate(time.Minute)
	want := []block{
		{27, 50, 50, table.Applied, 1, minute.Add(-20 * time.Minute)},
		{47, 50, 50, table.Applied, 1, minute},
		{47, 0, 50, table.Failed, 1, minute},
	}
	if !slices.Equal(c.Blocks, want) || c.Peak != 2 || c.Step != "1 min" {
		t.Errorf("chart is %+v", c)
	}
}
