package awstest

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/testkit/local"
)

// Proxy is an AWS endpoint on loopback that hands each call to a function, which can watch it, forward it or fail it.
type Proxy struct {
	URL string

	server    *httptest.Server
	intercept atomic.Pointer[func(Call) Reply]
}

// NewProxy starts a proxy whose calls f answers. Call.Forward is the f that changes nothing.
func NewProxy(f func(Call) Reply) *Proxy {
	p := &Proxy{}
	p.Intercept(f)
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	p.URL = p.server.URL
	return p
}

// Intercept lets f answer every call from now on. It is called concurrently.
func (p *Proxy) Intercept(f func(Call) Reply) { p.intercept.Store(&f) }

// Close ends the calls under way, and stops the proxy.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
}

// Config leads an SDK client to the proxy.
func (p *Proxy) Config() aws.Config {
	cfg := local.AWS()
	cfg.BaseEndpoint = &p.URL
	return cfg
}

// Env leads a process to the proxy. Given no other variables, the process can find no real account.
func (p *Proxy) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + p.URL, "AWS_REGION=" + local.AWS().Region, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead+1))
	if _, err := body.ReadFrom(r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	reply := (*p.intercept.Load())(Call{Service: signedService(r), Op: operation(r, body.Bytes()), Body: body.Bytes(), request: r})
	if reply.Status == Lost.Status {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	maps.Copy(w.Header(), reply.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(reply.Body)))
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
}

// signedService reads the scope of a signature, which is KEY/DATE/REGION/SERVICE/aws4_request.
func signedService(r *http.Request) string {
	scope, _, _ := strings.Cut(r.Header.Get("Authorization"), "/aws4_request")
	return scope[strings.LastIndexByte(scope, '/')+1:]
}

func operation(r *http.Request, body []byte) string {
	if _, op, ok := strings.Cut(r.Header.Get("X-Amz-Target"), "."); ok {
		return op
	}
	if _, op, ok := strings.Cut(r.URL.Path, "/operation/"); ok {
		return op
	}
	if strings.HasSuffix(r.URL.Path, "/outbound-emails") {
		return "SendEmail"
	}
	form, _ := url.ParseQuery(string(body)) // anything else has no name
	return form.Get("Action")
}

// Call is a request to AWS.
type Call struct {
	// Service is the one that the call is signed for, as in "dynamodb". It is empty if the call is unsigned.
	Service string
	// Op is the operation, as in "TransactWriteItems".
	Op string
	// Body may be changed before the call is forwarded.
	Body []byte

	request *http.Request
}

// Header is the request's.
func (c Call) Header() http.Header { return c.request.Header }

// Context ends when the caller has gone.
func (c Call) Context() context.Context { return c.request.Context() }

var transport = &http.Transport{MaxIdleConnsPerHost: 256}

// describing serialises DescribeTable, in which the emulator writes under a read lock.
var describing sync.Mutex

// Forward lets the call take effect on the embedded AWS, and returns its reply.
func (c Call) Forward() Reply {
	if c.Op == "DescribeTable" {
		describing.Lock()
		defer describing.Unlock()
	}
	return c.ForwardTo(c.Context(), *local.AWS().BaseEndpoint)
}

// ForwardTo lets the call take effect on the emulator at that URL. The reply is Lost if none comes before ctx ends.
func (c Call) ForwardTo(ctx context.Context, emulator string) Reply {
	req, err := http.NewRequestWithContext(ctx, c.request.Method, emulator+c.request.RequestURI, bytes.NewReader(c.Body))
	if err != nil {
		return Lost
	}
	req.Header = c.request.Header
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
