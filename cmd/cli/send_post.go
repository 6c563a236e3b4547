package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/stripesig"
)

// sendTarget is a door, and how its sender signs.
type sendTarget struct {
	// path is where hookonce has the door, and url is where to post.
	path, url string
	sign      func(event.Event) http.Header
}

func stripeTarget(url, signingSecret string) sendTarget {
	return sendTarget{path: "/stripe", url: url, sign: func(e event.Event) http.Header {
		return http.Header{stripesig.Header: {stripesig.Sign(e.Body, time.Now(), signingSecret)}}
	}}
}

type answer struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status int    `json:"status"`
	Text   string `json:"answer"`

	key string
	dev devStack
}

// deliver posts one event several times at once, as Stripe would sign it.
func deliver(ctx context.Context, to, signingSecret string, e event.Event, times int) ([]answer, error) {
	return stripeTarget(to, signingSecret).post(ctx, e, times)
}

func (t sendTarget) post(ctx context.Context, e event.Event, times int) ([]answer, error) {
	// Stripe follows no redirect either.
	client := http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answers := slices.Repeat([]answer{{ID: e.ID, Type: e.Type, key: e.Key()}}, times)
	var posts errgroup.Group
	posts.SetLimit(64)
	for i := range answers {
		posts.Go(func() error {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(e.Body))
			if err != nil {
				return err
			}
			req.Header = t.sign(e)
			req.Header.Set("Content-Type", "application/json; charset=utf-8")
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			text, err := io.ReadAll(io.LimitReader(resp.Body, 300))
			answers[i].Status, answers[i].Text, answers[i].dev = resp.StatusCode, strings.TrimSpace(string(text)), devStackOf(resp)
			return err
		})
	}
	err := posts.Wait()
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("post %s: %w; start `hookonce dev`, or check --url", e.ID, withURL.Err)
	}
	return answers, err
}
