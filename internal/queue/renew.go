package queue

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"
)

const (
	renewEvery = time.Hour
	// One pass is bounded, so that it fits a sweep under Lambda. A dead letter has over a hundred passes to be met in.
	renewTime  = 20 * time.Second
	renewLimit = 5000
)

// RenewDeadLetters keeps dead letters from expiring: it sends each that has used half of its queue's
// retention to that queue again. It does nothing if this client has made a pass within the last hour.
func (c Client) RenewDeadLetters(ctx context.Context) error {
	if last := c.state.renewed.Load(); last != nil && time.Since(*last) < renewEvery {
		return nil
	}
	c.state.renewed.Store(new(time.Now()))
	var errs []error
	for _, kind := range Kinds {
		errs = append(errs, c.renew(ctx, kind))
	}
	return errors.Join(errs...)
}

func (c Client) renew(ctx context.Context, kind Kind) error {
	ctx, cancel := context.WithTimeout(ctx, renewTime/time.Duration(len(Kinds)))
	defer cancel()
	dead, err := c.OpenDead(ctx, kind)
	if err != nil {
		return err
	}
	attributes, err := dead.Attributes(ctx)
	if err != nil || depthOf(attributes) == 0 {
		return err
	}
	kept := retention
	if seconds, err := strconv.Atoi(attributes["MessageRetentionPeriod"]); err == nil {
		kept = time.Duration(seconds) * time.Second
	}
	failures, err := Visit(ctx, dead, renewLimit, func(m Message) (failure error, gone bool) {
		if time.Since(m.Enqueued) < kept/2 {
			return nil, false
		}
		if failure = dead.Adopt(ctx, m, m.Reason); failure == nil {
			failure = dead.Delete(context.WithoutCancel(ctx), m)
		}
		return failure, failure == nil
	})
	// Another worker may be holding some of the messages, and the next pass goes on where time ran out.
	if ctx.Err() != nil || errors.Is(err, ErrIncomplete) {
		return nil
	}
	return cmp.Or(append(failures, err)...)
}
