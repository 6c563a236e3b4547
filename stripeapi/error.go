package stripeapi

import (
	"errors"
	"fmt"
	"net/http"
)

// Error is an answer in which Stripe declines a request, or fails. It never holds the key.
type Error struct {
	// Path is the request's, without its query.
	Path string
	// Status is the HTTP status.
	Status int
	// Code and Message are Stripe's own. Code may be empty.
	Code, Message string
}

func (e *Error) Error() string {
	var cause string
	switch e.Status {
	case http.StatusUnauthorized:
		cause = "Stripe does not accept the API key (401); it may have been rolled or have expired"
	case http.StatusForbidden:
		cause = "the API key lacks a permission (403): " + e.Message
	case http.StatusTooManyRequests:
		cause = "Stripe keeps limiting the rate (429); try again later"
	default:
		cause = fmt.Sprintf("Stripe answered %d: %s", e.Status, e.Message)
	}
	return "ask Stripe for " + e.Path + ": " + cause
}

// Refused reports whether asking again is useless until someone changes the key or the request: the key is bad, lacks
// a permission, or is of the wrong mode or account, or the object does not exist. Any other error is an outage.
func Refused(err error) bool {
	switch status := statusOf(err); status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusFailedDependency, http.StatusTooManyRequests:
		return false
	default:
		return status/100 == 4 || isKeyError(err) || errors.Is(err, errBadPath)
	}
}

// NotFound reports whether Stripe said that the key's account has no such object. That is one kind of refusal.
func NotFound(err error) bool { return statusOf(err) == http.StatusNotFound }

// Forbidden reports whether the key lacks a permission that the request needs. That is one kind of refusal.
func Forbidden(err error) bool { return statusOf(err) == http.StatusForbidden }

func statusOf(err error) int {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer.Status
	}
	return 0
}
