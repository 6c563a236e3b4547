// Package lambdatest plays Lambda's runtime API for one process, so that a test can invoke the real binary.
package lambdatest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-lambda-go/events"
)

// Runtime is the runtime API of one execution environment, which runs one invocation at a time.
type Runtime struct {
	server      *httptest.Server
	timeout     time.Duration
	invocations chan []byte
	replies     chan reply
	ready       chan struct{}
	frozen      atomic.Bool
}

type reply struct {
	body   []byte
	failed bool
}

// FunctionError is the document with which a function reported that an invocation failed.
type FunctionError string

func (e FunctionError) Error() string { return "the function failed: " + string(e) }

// New starts the API for a function with that time-out.
func New(timeout time.Duration) *Runtime {
	r := &Runtime{timeout: timeout, invocations: make(chan []byte, 1), replies: make(chan reply, 1), ready: make(chan struct{})}
	setReady := sync.OnceFunc(func() { close(r.ready) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, req *http.Request) {
		setReady()
		select {
		case <-req.Context().Done():
		case payload := <-r.invocations:
			r.frozen.Store(false)
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", rand.Text())
			w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(timeout).UnixMilli(), 10))
			_, _ = w.Write(payload) // Invoke notices a missing reply
		}
	})
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{end}", func(w http.ResponseWriter, req *http.Request) {
		r.frozen.Store(true)
		body, err := io.ReadAll(req.Body)
		r.replies <- reply{body, err != nil || req.PathValue("end") != "response"}
		w.WriteHeader(http.StatusAccepted)
	})
	r.server = httptest.NewServer(mux)
	return r
}

// Env is the variable that makes a process serve this runtime.
func (r *Runtime) Env() string { return "AWS_LAMBDA_RUNTIME_API=" + r.server.Listener.Addr().String() }

// Ready is closed when the process first asks for an invocation.
func (r *Runtime) Ready() <-chan struct{} { return r.ready }

// Frozen is true between invocations, when Lambda would let nothing run.
func (r *Runtime) Frozen() bool { return r.frozen.Load() }

// Close stops the API.
func (r *Runtime) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// Invoke gives the function a payload as JSON, and decodes its answer into out unless that is nil.
// If the function reports a failure, the error is a FunctionError.
func (r *Runtime) Invoke(ctx context.Context, payload, out any) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	r.invocations <- body
	select {
	case <-ctx.Done():
		return fmt.Errorf("the function did not answer: %w", ctx.Err())
	case answer := <-r.replies:
		if answer.failed {
			return FunctionError(answer.body)
		}
		if out == nil {
			return nil
		}
		return json.Unmarshal(answer.body, out)
	}
}

// Post invokes the function as its URL does, and returns the status.
func (r *Runtime) Post(ctx context.Context, path string, header http.Header, body []byte, inBase64 bool) (int, error) {
	in := events.LambdaFunctionURLRequest{Version: "2.0", RawPath: path, Headers: map[string]string{}, Body: string(body), IsBase64Encoded: inBase64}
	in.RequestContext.DomainName = "door.lambda-url.example"
	in.RequestContext.HTTP = events.LambdaFunctionURLRequestContextHTTPDescription{Method: http.MethodPost, Path: path, Protocol: "HTTP/1.1"}
	for name, values := range header {
		in.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	if inBase64 {
		in.Body = base64.StdEncoding.EncodeToString(body)
	}
	var out events.LambdaFunctionURLResponse
	err := r.Invoke(ctx, in, &out)
	return out.StatusCode, err
}
