package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/stripesig"
)

//nolint:gosec // the secrets guard only this harness's processes
const (
	senders       = 64
	stripeSecret  = "whsec_bench"
	signingSecret = "whsec_YmVuY2hiZW5jaGJlbmNoYmVuY2hiZW5jaGJlbmNo"
	sourceSecret  = "whsec_c291cmNlc291cmNlc291cmNlc291cmNl"
)

var transport = &http.Transport{MaxIdleConnsPerHost: 2 * senders, DisableCompression: true}

// delivery hands one event to a stack, and returns once the stack has taken it.
type delivery func(context.Context) error

func signAsStripe(body []byte) http.Header {
	return http.Header{stripesig.Header: {stripesig.Sign(body, time.Now(), stripeSecret)}}
}

// post tries the trial's processes in turn until one answers 200, as Stripe retries. Its patience grows, so that
// a slow stack is not buried in repeats. It gives up at a 4xx, which no event made here deserves.
func (t *trial) post(path string, body []byte, sign func([]byte) http.Header) delivery {
	return func(ctx context.Context) error {
		for failures := 1; ; failures++ {
			attempt, cancel := context.WithTimeout(ctx, time.Duration(failures)*t.patience)
			status, err := postOnce(attempt, "http://"+t.addresses[int(t.turn.Add(1))%len(t.addresses)]+path, sign(body), body)
			cancel()
			switch {
			case status == http.StatusOK:
				return nil
			case status/100 == 4:
				return fmt.Errorf("%s refused a good event at %s with %d", t.stack, path, status)
			case failures == 100:
				return errors.Join(fmt.Errorf("%s did not ack an event in %d attempts; the last status was %d", t.stack, failures, status), err)
			}
			t.retries.Add(1)
			if err := backoff.Sleep(ctx, backoff.Delay(20*time.Millisecond, time.Second, failures)); err != nil {
				return err
			}
		}
	}
}

func postOnce(ctx context.Context, url string, header http.Header, body []byte) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, nil
}

// deliveries returns so many deliveries of the payments' events, repeats included, in shuffled order.
// The payments are dealt out to the trial's doors in turn.
func (t *trial) deliveries(random *rand.Rand, payments []payment, total int) []delivery {
	all := make([]delivery, total)
	for i := range all {
		nth, repeat := i%len(payments), i/len(payments)
		if repeat == 0 || t.repeatElsewhere && nth%2 == 1 {
			deliver := t.doors[(nth+repeat)%len(t.doors)](payments[nth])
			all[i] = func(ctx context.Context) error {
				t.sent.add(payments[nth].id)
				return deliver(ctx)
			}
		} else {
			all[i] = all[nth]
		}
	}
	random.Shuffle(total, func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// flood delivers as fast as the stack acks.
func flood(ctx context.Context, deliveries []delivery, atOnce int) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range atOnce {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(deliveries)); i = next.Add(1) {
				if err := deliveries[i-1](ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// pace starts deliveries on a schedule, without waiting for earlier ones unless 128 are unanswered,
// and returns the milliseconds that each took. If catchUp is set, it is called now and then, and can hold the rest back.
func pace(ctx context.Context, deliveries []delivery, perSecond int, catchUp func(context.Context) error) ([]float64, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * senders)
	took, start := make([]float64, len(deliveries)), time.Now()
	for i, deliver := range deliveries {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		if catchUp != nil && i%25 == 0 {
			if err := catchUp(ctx); err != nil {
				return nil, errors.Join(err, context.Cause(ctx))
			}
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		group.Go(func() error {
			began := time.Now()
			err := deliver(ctx)
			took[i] = milliseconds(time.Since(began))
			return err
		})
	}
	return took, group.Wait()
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
