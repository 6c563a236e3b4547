package localstack

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

// call is one request to AWS.
type call struct {
	awstest.Call
	succeeded bool
}

// recorder is a proxy for both emulators that keeps the calls that pass. It fails the test if
// moto finds a DynamoDB request invalid.
type recorder struct {
	*awstest.Proxy
	t *testing.T

	mu        sync.Mutex
	calls     []call
	throttled []string
}

func newRecorder(t *testing.T) *recorder {
	t.Helper()
	rec := &recorder{t: t}
	rec.Proxy = awstest.NewProxy(rec.answer)
	t.Cleanup(rec.Close)
	return rec
}

func (rec *recorder) answer(c awstest.Call) awstest.Reply {
	reply := awstest.Reply{Status: http.StatusTooManyRequests}
	if !rec.throttles(c.Service) {
		reply = forward(c)
	}
	if c.Service == "dynamodb" && bytes.Contains(reply.Body, []byte("ValidationException")) {
		rec.t.Errorf("moto refused %s: %s", c.Op, reply.Body)
	}
	// Only the download of an SNS certificate is unsigned, and it needs no permission.
	if c.Service != "" {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		rec.calls = append(rec.calls, call{c, reply.OK()})
	}
	return reply
}

// motoTurn serialises calls to moto, whose transactions are not thread-safe.
var motoTurn sync.Mutex

func forward(c awstest.Call) awstest.Reply {
	// A long poll that its caller has left must end within the test, or it would take the next test's message.
	ctx := context.WithoutCancel(c.Context())
	if c.Service == "sqs" || c.Service == "sns" || c.Service == "" {
		return c.ForwardTo(ctx, localstackURL)
	}
	motoTurn.Lock()
	defer motoTurn.Unlock()
	return c.ForwardTo(ctx, motoURL)
}

// throttle answers 429 for these services, and for no others, from now on.
func (rec *recorder) throttle(services ...string) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.throttled = services
}

func (rec *recorder) throttles(service string) bool {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Contains(rec.throttled, service)
}

func (rec *recorder) all() []call {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.calls)
}

// succeeded counts the calls of one operation that AWS accepted.
func (rec *recorder) succeeded(operation string) (n int) {
	for _, c := range rec.all() {
		if c.Op == operation && c.succeeded {
			n++
		}
	}
	return n
}
