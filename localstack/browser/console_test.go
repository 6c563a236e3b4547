package browser

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker"
)

// putEvent stores a Stripe event as a worker would have.
func (s *session) putEvent(claim table.Claim, body string) {
	s.t.Helper()
	claim.Attempt, claim.Time = "test", claim.Claimed
	payload, err := s.table.PutPayload(event.Event{Type: claim.Type, Time: claim.Time, Body: []byte(body)}, claim, false)
	check(s.t, err)
	check(s.t, s.table.Commit(s.t.Context(), []table.Write{s.table.PutClaim(claim, ""), payload}))
}

func (s *session) putEffect(e table.Effect, content any) {
	s.t.Helper()
	body, err := json.Marshal(content)
	check(s.t, err)
	e.Token, e.Body, e.Attempts = "test", pack.Pack(body), 1
	e.Created = time.Now().Add(-12 * time.Minute)
	e.Opened, e.Due = e.Created, e.Created
	check(s.t, s.table.Commit(s.t.Context(), []table.Write{s.table.PutEffect(e)}))
}

func (s *session) putUncertainEmail(email worker.Email) {
	s.t.Helper()
	s.putEffect(table.Effect{
		ID: "fx_email", Event: "stripe:evt_1", Type: "email", Address: table.Mailto + email.To, State: table.Uncertain,
		Error: "no clear reply after the message went out: EOF",
	}, email)
}

func (s *session) await(path, selector, want string) {
	s.t.Helper()
	awstest.Eventually(s.t, selector+" is "+want, func() bool { return s.visit(path) == http.StatusOK && s.text(selector) == want })
}

func (s *session) search(query string) {
	s.t.Helper()
	s.do(chromedp.SetValue(chromedp.CSS("[name=q]"), query))
	s.load(chromedp.SendKeys(chromedp.CSS("[name=q]"), kb.Enter))
}

func TestASampleSentThreeTimesGivesOneOfEach(t *testing.T) {
	s := newSession(t)
	s.visit("/")
	s.want("#attention", "Nothing waits for you")
	s.follow("#send")
	s.want(".notice", "delivered three times")
	s.await("/", "#duplicates b", "2")
	s.await("/", "#emails b", "1")
	s.want(".legend", "1 applied")

	s.follow("#recent .rows a")
	s.want("pre", `"amount": 2000`)
	s.want("#effects", "buyer@example.com")
	key, payment := s.text("dd code"), s.text(".record h3 code")

	s.search(key[len("stripe:"):])
	s.want("h1", "payment_intent.succeeded")
	s.search(payment)
	s.want(".record", "2000")
	s.search("buyer@example.com")
	s.want(".rows", "sent")
	s.search("nothing")
	s.want("main", "Nothing matches")
	s.follow(`[href="/mailbox"]`)
	s.want("pre", "$20.00")
}

func TestAnOperatorMendsADeployedStack(t *testing.T) {
	s := newSession(t)
	playground := s.url
	s.url = start(t, regexp.MustCompile(`is at (\S+)/`), s.env, "console")[0]
	s.putEvent(table.Claim{Key: "stripe:evt_1", Type: "customer.created", State: table.Failed, Error: "broken", Claimed: time.Now()},
		`{"data":{"object":{"id":"cus_1","object":"customer"}}}`)
	s.putUncertainEmail(worker.Email{To: "buyer@example.com", Subject: "Paid", Text: "Thank you"})
	s.putEffect(table.Effect{ID: "fx_call", Event: "stripe:evt_1", Type: "shop:order", Address: "http://127.0.0.1/gone", State: table.Dead}, "order")

	s.visit("/")
	if s.text("#send") != "" {
		t.Error("a deployed stack's console offers to send samples")
	}
	s.follow(`#attention [href^="/event?"]`)
	s.follow("#dismiss")
	s.want("h1", table.Dismissed)
	s.visit("/")
	s.follow(`[href^="/event?"]`)
	s.follow("#retry")
	s.await("/event?id=evt_1", "h1 .state", table.Applied)

	s.visit("/effect?id=fx_call")
	s.follow("#dismiss")
	s.want("h1", table.Dismissed)

	s.visit("/effect?id=fx_email")
	s.do(chromedp.Click(chromedp.CSS("[name=again]")))
	s.follow("#retry")
	s.await("/effect?id=fx_email", "h1 .state", table.Sent)
	s.visit("/")
	s.want("#attention", "Nothing waits for you")
	s.url = playground
	s.await("/", "#emails b", "1")
}

func TestMarkupInAPayloadOrAnEmailDoesNothing(t *testing.T) {
	var connections atomic.Int32
	elsewhere := httptest.NewUnstartedServer(http.NotFoundHandler())
	elsewhere.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	elsewhere.Start()
	defer elsewhere.Close()
	markup := fmt.Sprintf(`<a href=%[1]s>Thank you</a><script>document.title='ran';fetch('%[1]s')</script><img src=%[1]s onerror=document.title='ran'>`+
		`<link rel=preconnect href=%[1]s><link rel=stylesheet href=%[1]s><style>@import '%[1]s'</style><iframe src=%[1]s></iframe>`+
		`<meta http-equiv=refresh content='0;%[1]s'>`, elsewhere.URL)

	s := newSession(t)
	s.putEvent(table.Claim{Key: "stripe:evt_1", Type: markup, State: table.Failed, Error: markup, Claimed: time.Now()}, "</pre>"+markup)
	s.putUncertainEmail(worker.Email{To: "buyer@example.com", Subject: markup, Text: markup, HTML: markup})
	for path, shown := range map[string]string{
		"/": markup, "/event?id=evt_1": "</pre>" + markup, "/effect?id=fx_email": markup, "/effect/preview?id=fx_email": "Thank you",
	} {
		s.visit(path)
		s.want("body", shown)
		if read(s, chromedp.Title()) == "ran" {
			t.Errorf("a script ran on %s", path)
		}
	}
	s.visit("/") // gives a late connection time to arrive
	if connections.Load() > 0 {
		t.Error("the browser connected to a server that the markup names")
	}
}

func TestAnotherSiteCannotSubmitAForm(t *testing.T) {
	s := newSession(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method=post action="%s/send"><button name=sample value=payment>Send</button></form>`, s.url)
	}))
	defer site.Close()
	s.load(chromedp.Navigate(site.URL))
	if status := s.follow("button"); status != http.StatusForbidden {
		t.Errorf("status %d", status)
	}
}
