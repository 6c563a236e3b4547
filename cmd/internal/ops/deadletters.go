package ops

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/internal/queue"
)

// DeadLetter is a message on a dead-letter queue.
type DeadLetter struct {
	// Queue is the queue that it came from: events or inbox.
	Queue queue.Kind `json:"queue"`
	ID    string     `json:"id"`
	// Key and Type are empty if the message cannot be read.
	Key    string    `json:"key,omitempty"`
	Type   string    `json:"type,omitempty"`
	Sent   time.Time `json:"sent"`
	Reason string    `json:"reason"`
	Body   Payload   `json:"body,omitempty"`
}

func viewDeadLetter(kind queue.Kind, m queue.Message) DeadLetter {
	letter := DeadLetter{Queue: kind, ID: m.ID, Sent: m.Sent, Body: Payload(m.Body)}
	job, err := kind.Read(m)
	if err != nil {
		letter.Reason = cmp.Or(m.Reason, err.Error())
		return letter
	}
	letter.Key, letter.Type, letter.Body = job.Event.Key(), job.Event.Type, job.Event.Body
	letter.Reason = cmp.Or(m.Reason, "it did not reach the table in time")
	return letter
}

// DeadLetters lists up to limit messages (0: all) of each dead-letter queue, oldest first. SQS can
// only show a message by hiding it, so all are read, and shown to others again, before the first is yielded.
func (s *Stack) DeadLetters(ctx context.Context, limit int, withBodies bool) iter.Seq2[DeadLetter, error] {
	letters, err := visitDead(ctx, s, limit, func(dead *queue.Queue, m queue.Message) (_ DeadLetter, gone bool) {
		letter := viewDeadLetter(dead.Kind, m)
		if !withBodies {
			letter.Body = nil
		}
		return letter, false
	})
	slices.SortStableFunc(letters, func(a, b DeadLetter) int { return a.Sent.Compare(b.Sent) })
	return ListOf(letters, err)
}

// Redrive moves every dead letter back to the queue that it came from, where it keeps its key. One
// that a worker dead-letters again meanwhile is not moved twice.
func (s *Stack) Redrive(ctx context.Context, dryRun bool) iter.Seq2[Change, error] {
	homes := map[queue.Kind]*queue.Queue{}
	for _, kind := range queue.Kinds {
		var err error
		if homes[kind], err = s.queues.Open(ctx, kind); err != nil {
			return failure(err)
		}
	}
	return ListOf(visitDead(ctx, s, 0, func(dead *queue.Queue, m queue.Message) (_ Change, gone bool) {
		home := homes[dead.Kind]
		change := Change{ID: cmp.Or(viewDeadLetter(dead.Kind, m).Key, m.ID), Target: home.Name, Outcome: Queued}
		if dryRun {
			return change, false
		}
		if err := home.Adopt(ctx, m, ""); err != nil {
			return change.with(Refused, err.Error()), false
		}
		if err := dead.Delete(context.WithoutCancel(ctx), m); err != nil {
			return change.with(Refused, "a copy is queued, and the dead letter stays: "+err.Error()), false
		}
		return change, true
	}))
}

// visitDead goes through both dead-letter queues at once. It returns the results so far with an error.
func visitDead[R any](ctx context.Context, s *Stack, limit int, visit func(*queue.Queue, queue.Message) (_ R, gone bool)) ([]R, error) {
	type walk struct {
		results []R
		err     error
	}
	walks, _, err := Take(each(queue.Kinds, func(kind queue.Kind) (w walk, err error) {
		dead, err := s.queues.OpenDead(ctx, kind)
		if err == nil {
			w.results, w.err = visitQueue(ctx, dead, limit, visit)
		}
		return w, err
	}), 0)
	var results []R
	for _, w := range walks {
		results, err = append(results, w.results...), cmp.Or(err, w.err)
	}
	return results, err
}

// maxEmptyAnswers is how often a queue that counts more messages may answer with none, as SQS can after a short wait.
const maxEmptyAnswers = 3

// visitQueue visits each message once. Those that are not gone stay hidden until the queue looks
// empty, and are then released. It returns an error if it met fewer than SQS counted.
func visitQueue[R any](ctx context.Context, q *queue.Queue, limit int, visit func(*queue.Queue, queue.Message) (_ R, gone bool)) (results []R, err error) {
	expected, err := q.Depth(ctx)
	if err != nil {
		return nil, err
	}
	if limit > 0 {
		expected = min(expected, limit)
	}
	// If this process is killed, the messages stay hidden for that long.
	allowed := min(time.Minute+time.Duration(expected)*100*time.Millisecond, 6*time.Hour)

	var hidden []queue.Message
	defer func() { err = cmp.Or(err, release(context.WithoutCancel(ctx), q, hidden)) }()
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
			return results, fmt.Errorf("queue %s gave %d of the %d messages that SQS counts; the count can lag by a minute, "+
				"and another dlq command may be hiding some, so run this one again in two minutes", q.Name, received, expected)
		}
		var fresh []queue.Message
		for _, m := range messages {
			if seen[m.ID] {
				hidden = append(hidden, queue.Message{Receipt: m.Receipt})
			} else {
				seen[m.ID], fresh = true, append(fresh, m)
			}
		}
		visited, gone := make([]R, len(fresh)), make([]bool, len(fresh))
		var visits sync.WaitGroup
		for i, m := range fresh {
			visits.Go(func() { visited[i], gone[i] = visit(q, m) })
		}
		visits.Wait()
		results = append(results, visited...)
		for i, m := range fresh {
			if !gone[i] {
				hidden = append(hidden, queue.Message{Receipt: m.Receipt})
			}
		}
	}
	return results, nil
}

// release goes on after an error, so that as few messages as possible stay hidden.
func release(ctx context.Context, q *queue.Queue, messages []queue.Message) error {
	var calls errgroup.Group
	calls.SetLimit(together)
	for _, m := range messages {
		calls.Go(func() error { return q.Hide(ctx, m, 0) })
	}
	if err := calls.Wait(); err != nil {
		return fmt.Errorf("messages on queue %s stay hidden for a while: %w", q.Name, err)
	}
	return nil
}
