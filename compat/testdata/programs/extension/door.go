package main

import (
	"crypto/subtle"
	"errors"
	"net/http"

	"github.com/hookonce/hookonce/event"
)

// tillDoor takes the sales of a till that sends a token and a receipt number.
type tillDoor struct{ token string }

func (tillDoor) Source() string { return "till" }

func (d tillDoor) Verify(r *http.Request, _ []byte) (event.Event, error) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Token")), []byte(d.token)) != 1 {
		return event.Event{}, errors.New("wrong token")
	}
	return event.Event{ID: r.Header.Get("Receipt"), Type: "sale"}, nil
}
