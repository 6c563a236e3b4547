package browser

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
)

// indexLag is how far a deployed stack's indexes are behind its table.
const indexLag = 3 * time.Second

// deployed is a stack with `hookonce serve`, a mailbox and a shop, seen through `hookonce console`.
type deployed struct {
	*session

	mailbox *local.Mailbox
	// stopWorker interrupts `hookonce serve`.
	stopWorker func()
	// shopStatus is the shop's answer, and orders counts the orders that it has taken.
	shopStatus, orders atomic.Int32
	// slow delays every write to the table.
	slow atomic.Bool
}

func newDeployed(t *testing.T) *deployed {
	t.Helper()
	d, stack := &deployed{}, awstest.New(t)
	d.lagIndexes(t, stack)
	d.shopStatus.Store(http.StatusOK)
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := int(d.shopStatus.Load())
		if w.WriteHeader(status); status == http.StatusOK {
			d.orders.Add(1)
		}
	}))
	t.Cleanup(shop.Close)
	var err error
	d.mailbox, err = local.NewMailbox(t.Context(), nil)
	check(t, err)
	t.Cleanup(d.mailbox.Close)

	env := append(stack.Env(), webhookSecret, "HOOKONCE_STRIPE_MODE=test", "HOOKONCE_RETRY_BASE=200ms",
		"HOOKONCE_ROUTES=billing:payment.paid="+shop.URL+"/orders", "HOOKONCE_SIGNING_SECRET=whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=")
	serving, stop := context.WithCancel(t.Context())
	d.stopWorker = stop
	door := start(serving, t, regexp.MustCompile(`"address":"([^"]+)"`),
		slices.Concat(env, []string{"HOOKONCE_MAIL_URL=" + d.mailbox.URL, "HOOKONCE_MAIL_FROM=shop@example.com"}), "serve", "--listen", "127.0.0.1:0")
	d.session = newSession(t, start(t.Context(), t, regexp.MustCompile(`is at (\S+)`), stack.Env(), "console")[0])
	d.env, d.endpoint, d.table = env, "http://"+door[0]+"/stripe", table.New(stack.AWS, stack.Name)
	return d
}

// lagIndexes answers every query from a second table, on which each write is repeated after indexLag.
func (d *deployed) lagIndexes(t *testing.T, stack *awstest.Stack) {
	t.Helper()
	behind, err := local.NewStack(t.Context())
	check(t, err)
	var (
		writing  sync.Mutex
		repeated = make(chan struct{})
	)
	close(repeated)
	stack.Intercept(func(c awstest.Call) awstest.Reply {
		late := c
		late.Body = bytes.ReplaceAll(c.Body, []byte(`"`+stack.Name+`"`), []byte(`"`+behind+`"`))
		switch {
		case c.Op == "Query":
			return late.Forward()
		case !slices.Contains([]string{"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"}, c.Op):
			return c.Forward()
		case d.slow.Load():
			time.Sleep(time.Second)
		}
		writing.Lock()
		defer writing.Unlock()
		reply := c.ForwardTo(t.Context(), *local.AWS().BaseEndpoint)
		if reply.Status == http.StatusOK {
			// The emulator would take a repeated request token for a repeated transaction.
			late.Body = bytes.Replace(late.Body, []byte(`"ClientRequestToken"`), []byte(`"Unused"`), 1)
			previous, done := repeated, make(chan struct{})
			repeated = done
			time.AfterFunc(indexLag, func() {
				<-previous
				late.ForwardTo(t.Context(), *local.AWS().BaseEndpoint)
				close(done)
			})
		}
		return reply
	})
}

// pay sends so many payments of the sample's buyer.
func (d *deployed) pay(payments int) {
	d.t.Helper()
	d.command(append([]string{"send", "--url", d.endpoint}, slices.Repeat([]string{"payment"}, payments)...)...)
}

func TestAnOutageShowsAndIsMendedInOneGo(t *testing.T) {
	d := newDeployed(t)
	d.shopStatus.Store(http.StatusInternalServerError)
	d.pay(35)
	d.await("/", "#attention", "/orders has 35 effects pending")
	d.want("#attention", "500")
	if d.text("#send") != "" {
		t.Error("a deployed stack's console offers to send samples")
	}

	d.shopStatus.Store(http.StatusGone)
	d.await("/", ".tiles .dead", "35")
	d.shopStatus.Store(http.StatusOK)
	d.follow(".tiles .dead")
	d.want(".rows", "buyer@example.com")
	d.want(".rows", "$20.00")
	d.follow("#retry")
	d.want("h1", "Retry 35 effects?")
	d.confirm("35 scheduled")
	// The index still lists them as dead, and the list must not.
	d.visit("/effects?state=dead")
	d.want("main", "No such effects")
	// A retried effect needs no operator, so the overview can be clear before the worker has sent it.
	awstest.Eventually(t, "the retried orders arrive", func() bool { return d.orders.Load() >= 35 })
	d.await("/", "#attention", "Nothing waits for you")
	if orders, emails := d.orders.Load(), len(d.mailbox.Emails()); orders != 35 || emails != 35 {
		t.Errorf("%d orders and %d emails, want 35 of each", orders, emails)
	}

	// The index of sent effects is still catching up.
	awstest.Eventually(t, "two pages have the 70 effects", func() bool {
		d.await("/effects?state=sent", "#older", "Older")
		rows := d.count(".rows li")
		d.follow("#older")
		return rows+d.count(".rows li") == 70
	})
	d.search("buyer@example.com")
	if purchases := d.count(".purchase"); purchases != 35 {
		t.Errorf("the buyer has %d purchases, want 35", purchases)
	}

	start(t.Context(), t, regexp.MustCompile(`workers disagree`), d.env, "worker")
	d.await("/", "#attention", "Workers disagree on mail")
}

// doubleClick clicks twice on the spot where the element is now, whatever has taken its place by the second click.
func (s *session) doubleClick(selector string) {
	s.t.Helper()
	spot := read(s, chromedp.Evaluate[[]float64](fmt.Sprintf(
		"(r => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector(%q).getBoundingClientRect())", selector)))
	s.do(chromedp.MouseClickXY(spot[0], spot[1]))
	time.Sleep(150 * time.Millisecond)
	s.do(chromedp.MouseClickXY(spot[0], spot[1]))
}

func TestEachActionIsConfirmedAndHappensOnce(t *testing.T) {
	d := newDeployed(t)
	d.putEvent(table.Claim{Key: "stripe:evt_1", Type: "customer.created", State: table.Failed, Error: "broken", Claimed: time.Now()},
		`{"data":{"object":{"id":"cus_1","object":"customer"}}}`)
	d.putUncertainEmail(worker.Email{To: "buyer@example.com", Subject: "Paid", Text: "Thank you", HTML: "<p>Thank you</p>"})
	d.putEffect(table.Effect{ID: "fx_call", Event: "stripe:evt_1", Type: "shop:order", Address: "http://127.0.0.1/gone", State: table.Dead}, "order")

	d.await("/", "#attention", "broken")
	d.follow(`#attention [href^="event?"]`)
	d.act("#dismiss", "1 dismissed")
	d.follow("#back")
	d.want("h1", table.Dismissed)
	d.follow("#retry")
	d.confirm("1 ")
	d.await("/event?id=evt_1", "h1 .state", table.Applied)

	d.slow.Store(true)
	d.visit("/effect?id=fx_call")
	d.doubleClick("#dismiss")
	awstest.Eventually(t, "the confirmation shows", func() bool {
		title, _ := chromedp.Run(d.tab, chromedp.Title())
		return strings.HasPrefix(title, "Dismiss 1 effect?")
	})
	d.awaitArmed()
	d.doubleClick("#confirm")
	d.awaitOutcome("1 dismissed")
	d.slow.Store(false)
	d.visit("/effect?id=fx_call")
	d.want("h1", table.Dismissed)
	d.want("#history", table.Dismissed)

	d.visit("/effect?id=fx_email")
	d.follow("#retry")
	d.do(chromedp.Click(chromedp.CSS("[name=again]")))
	d.confirm("1 scheduled")
	d.await("/effect?id=fx_email", "h1 .state", table.Sent)
	d.await("/", "#attention", "Nothing waits for you")
	if emails := len(d.mailbox.Emails()); emails != 1 {
		t.Errorf("%d emails, want 1", emails)
	}

	d.stopWorker()
	d.await("/", "#attention", "No worker is running")
}
