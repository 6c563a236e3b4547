// Package webhook posts events to a door as their sender would.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/stripesig"
)

// Signer returns the headers with which a sender would post the event.
type Signer func(event.Event) http.Header

// Stripe signs as Stripe does.
func Stripe(secret string) Signer {
	return func(e event.Event) http.Header {
		return http.Header{stripesig.Header: {stripesig.Sign(e.Body, time.Now(), secret)}}
	}
}

// Answer is what a door said to one request. Its Status is 0 if it said nothing.
type Answer struct {
	Status int
	Header http.Header
	// Text is the beginning of the body.
	Text string
}

// client follows no redirect, and neither does Stripe.
var client = http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Post sends copies of one event at once, and returns an answer for each. The error is that of the
// first request that got no answer. It leaves out the URL, which may hold a login.
func Post(ctx context.Context, to string, sign Signer, e event.Event, copies int) ([]Answer, error) {
	answers := make([]Answer, copies)
	var posts errgroup.Group
	posts.SetLimit(64)
	for i := range answers {
		posts.Go(func() (err error) {
			answers[i], err = post(ctx, to, sign(e), e.Body)
			return err
		})
	}
	err := posts.Wait()
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return answers, err
}

func post(ctx context.Context, to string, header http.Header, body []byte) (Answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	resp, err := client.Do(req)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 300)) // The status says enough without it.
	return Answer{resp.StatusCode, resp.Header, strings.TrimSpace(string(text))}, nil
}
