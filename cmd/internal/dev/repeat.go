package dev

import (
	"io"
	"net/http"
)

// RepeatCalls wraps a transport so that a call that succeeds is made once more, as after a reply that was lost.
// The caller gets the second answer.
func RepeatCalls(next http.RoundTripper) http.RoundTripper { return repeater{next} }

type repeater struct{ next http.RoundTripper }

func (r repeater) RoundTrip(req *http.Request) (*http.Response, error) {
	first, err := r.next.RoundTrip(req)
	if err != nil || first.StatusCode >= http.StatusMultipleChoices || req.GetBody == nil {
		return first, err
	}
	_, _ = io.Copy(io.Discard, first.Body)
	_ = first.Body.Close()
	again := req.Clone(req.Context())
	if again.Body, err = req.GetBody(); err != nil {
		return nil, err
	}
	return r.next.RoundTrip(again)
}
