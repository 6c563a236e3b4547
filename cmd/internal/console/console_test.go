package console

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

const (
	shop  = "https://shop.example/orders"
	buyer = "mailto:buyer@example.com"
)

type fixture struct {
	*awstest.Stack

	t       *testing.T
	console *Console
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	stack := awstest.New(t)
	return fixture{stack, t, New(stack.AWS, stack.Name, nil)}
}

// ask gets the URL, with its path put below the console's root, or posts the form to it if there is one.
func (f fixture) ask(target string, form url.Values) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, target, strings.NewReader(form.Encode()))
	if form != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	r.URL.Path = f.console.root + r.URL.Path
	r.AddCookie(&http.Cookie{Name: cookieName, Value: f.console.token})
	w := httptest.NewRecorder()
	f.console.ServeHTTP(w, r)
	return w
}

// get returns a page that must exist.
func (f fixture) get(path string) string {
	f.t.Helper()
	w := f.ask("http://localhost"+path, nil)
	if w.Code != http.StatusOK {
		f.t.Fatalf("%s gets %d:\n%s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

func (f fixture) want(path string, parts ...string) {
	f.t.Helper()
	body := f.get(path)
	for _, part := range parts {
		if !strings.Contains(body, part) {
			f.t.Errorf("%s has no %q:\n%s", path, part, body)
		}
	}
}

func (f fixture) commit(writes ...table.Write) {
	f.t.Helper()
	if err := f.Table.Commit(f.t.Context(), writes); err != nil {
		f.t.Fatal(err)
	}
}

// put stores an effect as a worker might have left it.
func (f fixture) put(e table.Effect) {
	f.t.Helper()
	e.Event, e.Type, e.Token, e.Body = "stripe:evt_1", cmp.Or(e.Type, "shop:order"), table.NewToken(), pack.Pack([]byte(`{"text":"Hi"}`))
	e.Created, e.Due = cmp.Or(e.Created, time.Now().Add(-time.Hour)), cmp.Or(e.Due, time.Now().Add(-time.Minute))
	if strings.HasPrefix(e.Address, table.Mailto) {
		e.Lane, e.AtMostOnce, e.InDoubt = table.MailLane, true, e.InDoubt || e.State == table.Uncertain
	}
	f.commit(f.Table.PutEffect(e))
}

func (f fixture) wantState(id, state string) {
	f.t.Helper()
	if e, err := f.Table.Effect(f.t.Context(), id); e == nil || e.State != state {
		f.t.Fatalf("effect is %+v (%v), want it %s", e, err, state)
	}
}

func TestOnlyTheTokenOpensTheConsole(t *testing.T) {
	f := newFixture(t)
	serve := func(method, target string, cookies ...*http.Cookie) *http.Response {
		r, w := httptest.NewRequestWithContext(t.Context(), method, target, nil), httptest.NewRecorder()
		for _, cookie := range cookies {
			r.AddCookie(cookie)
		}
		f.console.ServeHTTP(w, r)
		return w.Result()
	}
	const origin = "http://localhost:8081"
	entered := serve(http.MethodGet, f.console.URL("localhost:8081"))
	defer entered.Body.Close()
	for name, tc := range map[string]struct {
		method, path string
		cookies      []*http.Cookie
		want         int
	}{
		"entered":           {http.MethodGet, "/events", entered.Cookies(), http.StatusOK},
		"no token":          {http.MethodGet, "/events", nil, http.StatusForbidden},
		"a form":            {http.MethodPost, "/confirm", nil, http.StatusForbidden},
		"an empty cookie":   {http.MethodGet, "/", []*http.Cookie{{Name: cookieName}}, http.StatusForbidden},
		"another console's": {http.MethodGet, "/?token=" + New(f.AWS, f.Name, nil).token, nil, http.StatusForbidden},
	} {
		response := serve(tc.method, origin+f.console.root+tc.path, tc.cookies...)
		if response.Body.Close(); response.StatusCode != tc.want {
			t.Errorf("%s gets %d, want %d", name, response.StatusCode, tc.want)
		}
	}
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

func TestTheOverviewShowsAFailingTargetAndAStoppedWorker(t *testing.T) {
	f := newFixture(t)
	f.want("/", "No worker is running")
	if err := f.Table.PutHeartbeat(t.Context(), table.Heartbeat{Name: "a", Seen: time.Now(), Until: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	f.want("/", "Nothing waits for you")
	f.put(table.Effect{ID: "fx_1", Address: shop, State: table.Pending, Failures: 1, Error: "the target answered 500"})
	f.want("/", shop+"</a> has 1 effect pending", "the target answered 500", "60 min ago")
	if strings.Contains(f.get("/"), "Nothing waits for you") {
		t.Error("the overview calls a failing stack healthy")
	}
}

func TestPagesHoldEachItemOnceAndTheNewestFirst(t *testing.T) {
	f := newFixture(t)
	var want []string
	start := time.Now().Add(-time.Hour)
	for i := range 2*pageSize + 20 {
		// Seven at a time share a millisecond, so that a page ends among equals.
		e := table.Effect{
			ID: fmt.Sprintf("fx_%03d", i), Address: shop, State: []string{table.Sent, table.Dead, table.Pending}[i%3],
			Created: start.Add(time.Duration(i/7) * time.Second), Due: start.Add(time.Duration(i*37%100) * time.Minute),
		}
		f.put(e)
		want = slices.Insert(want, 0, e.ID)
	}
	var got []string
	for path := []string{"effects?type=order&since=2h"}; len(path) > 0; {
		body := f.get("/" + html.UnescapeString(path[0]))
		got, path = append(got, captures(`"effect\?id=(\w+)`, body)...), captures(`id="older" href="([^"]+)"`, body)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages have %v", got)
	}
	f.want("/effects?type=email", "No such effects")
	f.want("/effects?until=2h", "No such effects")
}

func captures(expression, text string) (found []string) {
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestARecordShowsMoneyDatesAndLinks(t *testing.T) {
	f := newFixture(t)
	for currency, want := range map[string]string{"usd": "$50.00", "jpy": "¥5,000", "kwd": "5.000 KWD"} {
		f.commit(f.Table.PutRecord(table.Record{Kind: "payment", ID: "pi_" + currency}, fmt.Appendf(nil,
			`{"amount":5000,"currency":%q,"paid_at":1798800000,"customer":"cus_1","metadata":{"amount":7}}`, currency)))
		f.want("/record?kind=payment&id=pi_"+currency, ">"+want+"<", ">2027-01-01 10:40:00 UTC<", `href="search?q=cus_1"`, "<dd>7</dd>")
		f.want("/records", ">"+want+"<")
	}
}

func TestASearchOfAnyLengthGetsAnAnswer(t *testing.T) {
	f := newFixture(t)
	for _, length := range []int{993, 1000, 1001, 1020, 5000} {
		for _, start := range []string{"x", "stripe:", "a@", "cus_", "https://"} {
			f.want("/search?q="+start+strings.Repeat("x", length-len(start)), "Nothing matches")
		}
	}
}

func TestAMistakeGetsAPageThatSaysSo(t *testing.T) {
	f := newFixture(t)
	for path, want := range map[string]string{
		"/mailbox": "no such page", "/event?id=evt_1": "no worker has dealt with it", "/event": "not found", "/effect?id=%ff": "not found",
		"/effect/preview?id=fx_1": "not found", "/record?kind=a/b&id=1": "not found", "/customer?who=cus_1": "not found",
	} {
		if w := f.ask("http://localhost"+path, nil); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s gets %d:\n%s", path, w.Code, w.Body)
		}
	}
	for _, path := range []string{"/events?since=yesterday", "/events?state=lost", "/events?type=a+b", "/effects?target=shop", "/effects/dismiss"} {
		if w := f.ask("http://localhost"+path, nil); w.Code != http.StatusBadRequest {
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
		{State: table.Applied, Claimed: now.Add(-30 * time.Minute)},
	}, true, now)
	minute := now.Truncate(time.Minute)
	want := []block{
		{17, 50, 50, table.Applied, 1, minute.Add(-30 * time.Minute)},
		{47, 50, 50, table.Applied, 1, minute},
		{47, 0, 50, table.Failed, 1, minute},
	}
	if !slices.Equal(c.Blocks, want) || c.Peak != 2 || c.Step != "1 min" || c.First != 17 || c.Reach != "31 min" {
		t.Errorf("chart is %+v", c)
	}
}
