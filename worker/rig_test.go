package worker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/stripesig"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/outbox"
)

func TestMain(m *testing.M) {
	local.AWS()
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		// Idle connections to the emulator, which lives as long as the process.
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("net/http.(*conn).serve"))
}

// rig is a whole pipeline: a door, any number of workers, a mailbox and a receiver of shop: facts.
type rig struct {
	*awstest.Stack
	t        *testing.T
	cfg      worker.Config
	doors    http.Handler
	mailbox  *local.Mailbox
	receiver *local.Receiver
	log      logBook
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newSerialRig(t)
}

func newSerialRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Stack: awstest.New(t), t: t, receiver: local.NewReceiver(nil)}
	t.Cleanup(r.receiver.Close)
	r.mailbox = must(local.NewMailbox(t.Context(), nil))
	t.Cleanup(r.mailbox.Close)
	r.cfg = worker.Config{
		AWS: r.AWS, Name: r.Name, RetryBase: 20 * time.Millisecond, Log: slog.New(slog.NewJSONHandler(&r.log, nil)),
		Outbox: outbox.Config{
			Routes: "shop:*=" + r.receiver.URL, SigningSecret: "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=",
			MailURL: r.mailbox.URL, MailFrom: "billing@example.com",
		},
	}
	r.doors = must(ingest.New(t.Context(), ingest.Config{AWS: r.AWS, Name: r.Name, StripeSecret: "whsec_a", StripeTestMode: true, Log: r.cfg.Log}))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log ends:\n%s", r.log.tail())
		}
	})
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func handlingAll(h worker.Handler) func(*worker.Mux) {
	return func(m *worker.Mux) {
		m.Emits("shop:sold")
		if h != nil {
			m.Handle("*", h)
		}
	}
}

func (r *rig) worker(h worker.Handler) *worker.Worker {
	return must(worker.New(r.t.Context(), r.cfg, handlingAll(h)))
}

// start runs a worker until stop, which returns once it has drained.
func (r *rig) start(h worker.Handler) (stop func()) { return r.startWith(handlingAll(h)) }

func (r *rig) startWith(register ...func(*worker.Mux)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	w, ended := must(worker.New(r.t.Context(), r.cfg, register...)), make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

type counter struct{ N int }

// sell does one of everything: a record, an email and a fact.
func sell(_ context.Context, e event.Event, tx *worker.Tx) error {
	var sales counter
	if _, err := tx.Get("counter", "sales", &sales); err != nil {
		return err
	}
	sales.N++
	version := tx.Put("counter", "sales", sales)
	tx.Email(worker.Email{To: "buyer@example.com", Subject: e.ID, Text: "Thank you."})
	tx.Emit(worker.Fact{Type: "shop:sold", Version: version, Data: sales})
	return nil
}

func stripeEvent(id string, more ...string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"type":"invoice.paid","created":%d%s}`, id, time.Now().Unix(), strings.Join(more, ""))
}

func (r *rig) tryPost(body []byte) int {
	req := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, "/stripe", bytes.NewReader(body))
	req.Header.Set(stripesig.Header, stripesig.Sign(body, time.Now(), "whsec_a"))
	reply := httptest.NewRecorder()
	r.doors.ServeHTTP(reply, req)
	return reply.Code
}

// post delivers all bodies at once.
func (r *rig) post(bodies ...[]byte) {
	var posts sync.WaitGroup
	for _, body := range bodies {
		posts.Go(func() {
			if status := r.tryPost(body); status != http.StatusOK {
				r.t.Errorf("the door answered %d", status)
			}
		})
	}
	posts.Wait()
}

func distinct(n int) (bodies [][]byte) {
	for i := range n {
		bodies = append(bodies, stripeEvent(fmt.Sprint("evt_", i)))
	}
	return bodies
}

func (r *rig) queue(kind queue.Kind) *queue.Queue { return must(r.Queues.Open(r.t.Context(), kind)) }
func (r *rig) claim(key string) *table.Claim      { return must(r.Table.Claim(r.t.Context(), key)) }
func (r *rig) effects(state string) int           { return must(r.Table.CountEffects(r.t.Context(), state)) }

func (r *rig) depth() int {
	return must(r.queue(queue.Events).Depth(r.t.Context())) + must(r.queue(queue.Inbox).Depth(r.t.Context()))
}

func (r *rig) settle() {
	r.t.Helper()
	awstest.Eventually(r.t, "the queues and the outbox are empty", func() bool { return r.depth() == 0 && r.effects(table.Pending) == 0 })
}

func (r *rig) sales() int {
	var sales counter
	_ = json.Unmarshal(must(r.Table.Record(r.t.Context(), "counter", "sales")).Data, &sales)
	return sales.N
}

// wantSold checks that sell took effect exactly n times.
func (r *rig) wantSold(n int) {
	r.t.Helper()
	keys := map[string]bool{}
	for _, call := range r.receiver.Calls() {
		keys[call.Key] = true
	}
	if sales, emails := r.sales(), len(r.mailbox.Emails()); sales != n || emails != n || len(keys) != n {
		r.t.Errorf("%d sales, %d emails and %d orders, want %d of each", sales, emails, len(keys), n)
	}
	if uncertain, dead := r.effects(table.Uncertain), r.effects(table.Dead); uncertain+dead > 0 {
		r.t.Errorf("%d effects are uncertain and %d dead", uncertain, dead)
	}
}

type logBook struct {
	mu   sync.Mutex
	text []byte
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, line...)
	return len(line), nil
}

func (l *logBook) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Count(l.text, []byte(text))
}

func (l *logBook) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text[max(len(l.text)-4000, 0):])
}

func (r *rig) outcomes(outcome string) int { return r.log.count(`"outcome":"` + outcome + `"`) }
