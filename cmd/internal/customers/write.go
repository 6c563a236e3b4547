package customers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/table"
)

// writers is how many writes are under way at once.
const writers = 16

func forEach[K comparable, V any](items map[K]V, do func(K, V) error) error {
	var calls errgroup.Group
	calls.SetLimit(writers)
	for key, value := range items {
		calls.Go(func() error { return do(key, value) })
	}
	return calls.Wait()
}

func (d *Directory) write(ctx context.Context, writes ...table.Write) error {
	return retryRaces(ctx, func() error { return d.table.Commit(ctx, writes) })
}

// retryRaces repeats an attempt whose transaction lost a race or was throttled.
func retryRaces(ctx context.Context, attempt func() error) error {
	const maxTries = 8
	for tries := 1; ; tries++ {
		err := attempt()
		if _, canceled := errors.AsType[*table.CanceledError](err); !canceled {
			return err
		} else if tries == maxTries {
			return fmt.Errorf("something else keeps changing an item; run this again: %w", err)
		}
		if err := backoff.Sleep(ctx, backoff.Delay(10*time.Millisecond, time.Second, tries)); err != nil {
			return err
		}
	}
}
