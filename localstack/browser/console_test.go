package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker"
)

// putEvent stores a Stripe event as a worker would have.
func (s *session) putEvent(claim table.Claim, body string) {
	s.t.Helper()
	claim.Attempt, claim.Time = "test", claim.Claimed
	payload, err := s.table.PutPayload(pack.Seal(event.Event{Type: claim.Type, Time: claim.Time, Body: []byte(body)}), claim, false)
	check(s.t, err)
	check(s.t, s.table.Commit(s.t.Context(), []table.Write{s.table.PutClaim(claim, ""), payload}))
}

func (s *session) putEffect(e table.Effect, content any) {
	s.t.Helper()
	body, err := json.Marshal(content)
	check(s.t, err)
	e.Token, e.Body, e.Attempts = "test", pack.Pack(body), 1
	e.Created = time.Now().Add(-12 * time.Minute)
	e.Opened, e.Due = e.Created, cmp.Or(e.Due, e.Created)
	check(s.t, s.table.Commit(s.t.Context(), []table.Write{s.table.PutEffect(e)}))
}

func (s *session) putUncertainEmail(email worker.Email) {
	s.t.Helper()
	s.putEffect(table.Effect{
		ID: "fx_email", Event: "stripe:evt_1", Type: "email", Address: table.Mailto + email.To, State: table.Uncertain,
		Lane: table.MailLane, AtMostOnce: true, InDoubt: true,
		Error: "no clear reply after the message went out: EOF",
	}, email)
}

func TestASampleSentThreeTimesGivesOneOfEach(t *testing.T) {
	s := newPlayground(t)
	s.await("/", "#attention", "Nothing waits for you")
	s.follow("#send")
	s.await("/", ".results", "2\nDuplicates absorbed\n1\nPayments booked\n1\nEmails sent\n1\nOrders received")

	s.follow("#recent .what a")
	s.want("pre", `"amount": 2000`)
	s.want(".record", "$20.00")
	if rows := s.count("#effects li"); rows != 2 {
		t.Errorf("the payment has %d effects, want an email and an order:\n%s", rows, s.text("#effects"))
	}
	key, payment := s.text("dd code"), s.text(".record h3 code")
	s.search(key[len("stripe:"):])
	s.want("h1", "payment_intent.succeeded")
	s.follow(".record h3 a")
	s.want("#events", key)
	s.want("#effects", "sent")
	customer := s.text(`dd a[href*="cus_"]`)

	for _, who := range []string{"Buyer@Example.com", customer, payment} {
		s.search(who)
		s.want("h1", "buyer@example.com")
		s.want(".balance", "100")
		s.want(".purchase h2", "$20.00")
		s.want(".purchase .email", "sent")
		s.want(".purchase", "/orders")
	}
	s.search("nothing")
	s.want("main", "Nothing matches")
	s.follow(`[href="mailbox"]`)
	s.want("pre", "$20.00")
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

	s := newPlayground(t)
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

func TestAnotherSiteGetsNoCookieAndCannotSubmitAForm(t *testing.T) {
	s := newPlayground(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.Cookies()) > 0 {
			t.Error("a server on another port is sent the console's cookie")
		}
		fmt.Fprintf(w, `<html><form method=post action="%s/send"><button name=sample value=payment>Send</button></form>`, s.url)
	}))
	defer site.Close()
	s.load(chromedp.Navigate(site.URL))
	if status := s.follow("button"); status != http.StatusForbidden {
		t.Errorf("status %d", status)
	}
}
