package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// maxEmptyAnswers is how often a queue that counts more messages may answer with none, as SQS can after a short wait.
const maxEmptyAnswers = 3

// ErrIncomplete means that Visit met fewer messages than SQS counts.
var ErrIncomplete = errors.New("the count can lag by a minute, and a worker or another dlq command may be hiding some, so run this one again in two minutes")

// Visit calls visit once for each message, up to limit (0: all), and returns the results. The messages
// that visit does not report gone stay hidden until the queue looks empty, and are then released.
func Visit[R any](ctx context.Context, q *Queue, limit int, visit func(Message) (_ R, gone bool)) (results []R, err error) {
	expected, err := q.Depth(ctx)
	if err != nil {
		return nil, err
	}
	if limit > 0 {
		expected = min(expected, limit)
	}
	// If this process is killed, the messages stay hidden for that long.
	allowed := min(time.Minute+time.Duration(expected)*100*time.Millisecond, 6*time.Hour)

	var hidden []Message
	defer func() { err = cmp.Or(err, q.Release(context.WithoutCancel(ctx), hidden, 0)) }()
	seen, received, empty := map[string]bool{}, 0, 0
	for began := time.Now(); limit == 0 || len(results) < limit; {
		if err := ctx.Err(); err != nil {
			return results, err
		}
		if time.Since(began) > allowed {
			return results, fmt.Errorf("queue %s still had messages after %s; run the command again", q.Name, allowed.Round(time.Second))
		}
		// An interrupted receive could hide messages that nobody would release.
		messages, err := q.Receive(context.WithoutCancel(ctx), time.Duration(1+empty)*time.Second, allowed+time.Minute/2)
		if received += len(messages); len(messages) > 0 {
			empty = 0
		} else if err != nil || received >= expected {
			return results, err
		} else if empty++; empty == maxEmptyAnswers {
			return results, fmt.Errorf("queue %s gave %d of the %d messages that SQS counts; %w", q.Name, received, expected, ErrIncomplete)
		}
		var fresh []Message
		for _, m := range messages {
			if seen[m.ID] {
				hidden = append(hidden, Message{Receipt: m.Receipt})
			} else {
				seen[m.ID], fresh = true, append(fresh, m)
			}
		}
		visited, gone := make([]R, len(fresh)), make([]bool, len(fresh))
		var visits sync.WaitGroup
		for i, m := range fresh {
			visits.Go(func() { visited[i], gone[i] = visit(m) })
		}
		visits.Wait()
		results = append(results, visited...)
		for i, m := range fresh {
			if !gone[i] {
				hidden = append(hidden, Message{Receipt: m.Receipt})
			}
		}
	}
	return results, nil
}
