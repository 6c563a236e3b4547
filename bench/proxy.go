package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

// callLatency is added to every call to AWS, the mail server and the order service.
const callLatency = 5 * time.Millisecond

// proxy stands between a stack and the emulator. What it sees decides when a run has ended and what
// the run cost, so that neither depends on a stack's own account.
type proxy struct {
	*httptest.Server
	emulator

	faults *faults
	// stall is a further delay for each call.
	stall atomic.Int64
	// booked holds each payment that a write to a table has named.
	booked tally

	mu sync.Mutex
	// calls are priced after a run, to keep that work out of it.
	calls    []pastCall
	lastWork time.Time
}

type pastCall struct {
	op string
	// request and reply are kept for DynamoDB only.
	request     []byte
	reply       reply
	sqsRequests int
}

// newProxy injects no fault if f is nil.
func newProxy(f *faults) *proxy {
	p := &proxy{faults: f}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", p.serve)
	mux.HandleFunc("GET "+snstest.CertificatePath, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(snstest.Certificate()) })
	p.Server = httptest.NewServer(mux)
	return p
}

func (p *proxy) serve(w http.ResponseWriter, r *http.Request) {
	c := call{body: make([]byte, max(r.ContentLength, 0))}
	if _, err := io.ReadFull(r.Body, c.body); err != nil {
		panic(http.ErrAbortHandler)
	}
	c.service, c.op, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")

	answer, lost := p.faults.inject(c, func(c call) reply {
		answer := p.answer(r.Context(), c)
		p.note(c, answer)
		return answer
	})
	time.Sleep(callLatency + time.Duration(p.stall.Load()))
	if lost {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", awsJSON)
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}

func (p *proxy) note(c call, r reply) {
	past := pastCall{op: c.op}
	if c.toSQS() {
		past.sqsRequests = sqsRequests(c, r)
	} else {
		past.request, past.reply = c.body, r
	}
	if r.ok() && (c.op == "TransactWriteItems" || c.op == "PutItem") {
		// A credits record can name an earlier payment too, which was booked already.
		var named []string
		for _, after := range bytes.Split(c.body, []byte(paymentPrefix))[1:] {
			if id := paymentPrefix + string(after[:idLength]); !slices.Contains(named, id) {
				named = append(named, id)
				p.booked.add(id)
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, past)
	if c.op != "ReceiveMessage" && c.op != "Query" {
		p.lastWork = time.Now()
	}
}

// history returns every call so far that reached the emulator, in the order in which they were answered.
func (p *proxy) history() []pastCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls
}

// idle is how long the stack has done nothing but look for work.
func (p *proxy) idle() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.lastWork)
}

// tally counts arrivals by key.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	latest time.Time
}

// add returns the key's new count.
func (t *tally) add(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if t.counts[key]++; t.counts[key] == 1 {
		t.latest = time.Now()
	}
	return t.counts[key]
}

func (t *tally) count(key string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[key]
}

// distinct returns the number of keys, and when the last of them first arrived.
func (t *tally) distinct() (int, time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts), t.latest
}
