package ingest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookonce/hookonce/internal/queue"
)

const (
	// A body of up to smallBody bytes counts against maxRequests, and only once it has arrived. Larger
	// bodies share largeBytes instead. So neither large nor slow uploads can crowd out ordinary events.
	maxRequests = 512
	smallBody   = 32 << 10
	firstBuffer = 4 << 10
	largeBytes  = 8 << 20
	largeWait   = time.Second
)

var (
	errTooLarge = &Refusal{Status: http.StatusRequestEntityTooLarge, Cause: "size", Reason: "the body is over 1 MiB"}
	errBusy     = &Refusal{Status: http.StatusServiceUnavailable, Cause: "busy", Reason: "this process is full; send the event again"}
)

// bodyLimiter bounds the memory that the bodies of requests hold.
type bodyLimiter struct{ requests, bytes *semaphore.Weighted }

func newBodyLimiter() bodyLimiter {
	return bodyLimiter{requests: semaphore.NewWeighted(maxRequests), bytes: semaphore.NewWeighted(largeBytes)}
}

// read returns the request's body. Call release once it is no longer needed, after a refusal too.
func (l bodyLimiter) read(r *http.Request) (body []byte, release func(), err error) {
	release = func() {}
	size := r.ContentLength
	if size > queue.MaxEvent {
		return nil, release, errTooLarge
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), firstBuffer)+bytes.MinRead))
	_, err = buffer.ReadFrom(io.LimitReader(r.Body, smallBody+1))

	pool, weight := l.requests, int64(1)
	if err == nil && buffer.Len() > smallBody {
		if pool, weight = l.bytes, size; size < 0 {
			weight = queue.MaxEvent
		}
		ctx, cancel := context.WithTimeout(r.Context(), largeWait)
		defer cancel()
		if pool.Acquire(ctx, weight) != nil {
			return nil, release, errBusy
		}
		buffer.Grow(max(int(weight)-buffer.Len(), 0) + bytes.MinRead)
		_, err = buffer.ReadFrom(io.LimitReader(r.Body, queue.MaxEvent-smallBody))
	} else if !pool.TryAcquire(weight) {
		return nil, release, errBusy
	}
	release = func() { pool.Release(weight) }

	switch {
	case err != nil:
		// SNS retries only a 5xx, and the event itself may be fine.
		return nil, release, &Refusal{http.StatusServiceUnavailable, "busy", "the body did not arrive whole and in time; send the event again", err}
	case buffer.Len() > queue.MaxEvent:
		return nil, release, errTooLarge
	default:
		return buffer.Bytes(), release, nil
	}
}
