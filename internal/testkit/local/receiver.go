package local

import (
	"io"
	"net/http"
	"net/http/httptest"
)

// Call is a routed call that the receiver took.
type Call struct {
	// Type names the event or fact, and Key is the idempotency key.
	Type, Key string
	Header    http.Header
	Body      []byte
}

// Receiver is an HTTP server on loopback that takes every routed call.
type Receiver struct {
	*httptest.Server

	calls history[Call]
}

// NewReceiver starts a receiver. If arrived is not nil, it is called with each call before the server replies.
func NewReceiver(arrived func(Call)) *Receiver {
	r := &Receiver{calls: history[Call]{arrived: arrived}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		r.calls.add(Call{Type: req.Header.Get("Hookonce-Type"), Key: req.Header.Get("Idempotency-Key"), Header: req.Header, Body: body})
	}))
	return r
}

// Calls returns what has arrived, oldest first.
func (r *Receiver) Calls() []Call { return r.calls.all() }
