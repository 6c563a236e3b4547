package ingest

import (
	"errors"
	"net/http"

	"github.com/hookonce/hookonce/event"
)

// Door turns the requests of one sender into events. It must be safe for concurrent use.
type Door interface {
	// Source names the door. Its events get that source, whatever Verify says, so that they match
	// patterns such as "NAME:*" and no others.
	Source() string

	// Verify proves that the sender made the request, and returns its event. The body has been read
	// already. The event needs a Type, and an ID that is the same in every repeat of it. Its Time
	// defaults to the present, and its Body to the request's.
	//
	// To ack a request and queue nothing, return [ErrIgnore]. To choose the answer, return a
	// [*Refusal]. Any other error is logged, and answered with 400 as a bad signature.
	Verify(r *http.Request, body []byte) (event.Event, error)
}

// ErrIgnore is what a door returns for a genuine request that holds no event, such as a ping.
var ErrIgnore = errors.New("the request holds no event")

// Refusal is an answer other than 200.
type Refusal struct {
	// Status is from 400 to 599. Use 503 when the same request can succeed later.
	Status int
	// Cause is one word for metrics and alarms, such as signature, malformed or unavailable.
	Cause string
	// Reason goes to the sender and to the log, so it must hold no secret and no part of a payload.
	Reason string
	// Err, if set, goes to the log alone.
	Err error
}

func (r *Refusal) Error() string { return r.Reason }

func (r *Refusal) Unwrap() error { return r.Err }

// asRefusal never returns a status that a sender would take for an ack.
func asRefusal(err error) *Refusal {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || refusal == nil {
		return &Refusal{http.StatusBadRequest, "signature", "the request could not be verified", err}
	}
	if refusal.Status < 400 || refusal.Status > 599 {
		return &Refusal{http.StatusBadRequest, refusal.Cause, refusal.Reason, refusal.Err}
	}
	return refusal
}

func badRequest(cause string, reason error) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Cause: cause, Reason: reason.Error()}
}

func unavailable(reason string, err error) *Refusal {
	return &Refusal{http.StatusServiceUnavailable, "unavailable", reason, err}
}
