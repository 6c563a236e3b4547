// Package awstest gives a test its own stack on the embedded AWS, behind a proxy that injects faults.
package awstest

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

// Stack is a table and queues of one test's own.
type Stack struct {
	Name string
	// AWS leads through the proxy, and is for the code under test.
	AWS aws.Config
	// Table and Queues bypass the proxy, and are for the test's own look.
	Table  *table.Table
	Queues queue.Client

	intercept atomic.Pointer[func(Call) Reply]
}

// New creates a stack.
func New(tb testing.TB) *Stack {
	tb.Helper()
	name, err := local.NewStack(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	s := &Stack{Name: name, AWS: local.AWS(), Table: table.New(local.AWS(), name), Queues: queue.NewClient(local.AWS(), name)}
	s.Intercept(Call.Forward)
	proxy := httptest.NewServer(http.HandlerFunc(s.serve))
	tb.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	s.AWS.BaseEndpoint = &proxy.URL
	return s
}

// Env is what a hookonce process needs to use the stack through the proxy.
func (s *Stack) Env() []string {
	return []string{
		"HOOKONCE_NAME=" + s.Name, "AWS_ENDPOINT_URL=" + *s.AWS.BaseEndpoint, "AWS_REGION=" + s.AWS.Region,
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Intercept lets f answer every call from now on. It is called concurrently.
func (s *Stack) Intercept(f func(Call) Reply) { s.intercept.Store(&f) }

// Call is a request to AWS.
type Call struct {
	// Op is the operation, as in "TransactWriteItems".
	Op   string
	Body []byte

	request *http.Request
}

// Reply is the answer to a Call.
type Reply struct {
	Status int
	Body   []byte

	header http.Header
}

// Lost closes the connection without an answer.
var Lost = Reply{}

// JSON is a reply with that body.
func JSON(status int, body any) Reply {
	encoded, _ := json.Marshal(body) //nolint:errchkjson // tests pass plain maps
	return Reply{Status: status, Body: encoded, header: http.Header{"Content-Type": {"application/x-amz-json-1.0"}}}
}

// Error is a reply with one of AWS's error codes.
func Error(status int, code string) Reply {
	return JSON(status, map[string]any{"__type": code, "message": "injected"})
}

// Canceled is the reply to a transaction that was canceled for these reasons, one for each item.
func Canceled(codes ...string) Reply {
	reasons := make([]map[string]string, len(codes))
	for i, code := range codes {
		reasons[i] = map[string]string{"Code": code}
	}
	return JSON(http.StatusBadRequest, map[string]any{"__type": "TransactionCanceledException", "CancellationReasons": reasons})
}

var transport = &http.Transport{MaxIdleConnsPerHost: 256}

// describing serialises DescribeTable, in which the emulator writes under a read lock.
var describing sync.Mutex

// Forward lets the call take effect, and returns the emulator's reply.
func (c Call) Forward() Reply {
	if c.Op == "DescribeTable" {
		describing.Lock()
		defer describing.Unlock()
	}
	req := c.request.Clone(c.request.Context())
	req.URL, _ = url.Parse(*local.AWS().BaseEndpoint + c.request.RequestURI)
	req.RequestURI, req.Body = "", io.NopCloser(bytes.NewReader(c.Body))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return Lost
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return Lost
	}
	return Reply{Status: resp.StatusCode, Body: body, header: resp.Header}
}

func (s *Stack) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	call := Call{Body: body, request: r}
	if _, op, ok := strings.Cut(r.Header.Get("X-Amz-Target"), "."); ok {
		call.Op = op
	} else if strings.HasSuffix(r.URL.Path, "/outbound-emails") {
		call.Op = "SendEmail"
	} else if form, err := url.ParseQuery(string(body)); err == nil {
		call.Op = form.Get("Action")
	}
	reply := (*s.intercept.Load())(call)
	if reply.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.header)
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
}

// Eventually waits until done reports true. Its limit is only there to end a test that has failed.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for limit := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Corpus returns the folder of public payloads in HOOKONCE_CORPUS, and skips the test if there is none.
func Corpus(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("HOOKONCE_CORPUS")
	if dir == "" {
		tb.Skip("HOOKONCE_CORPUS is not set")
	}
	return dir
}
