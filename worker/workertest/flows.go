package workertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker"
)

// maxSteps ends a flow that would never end by itself.
const maxSteps = 10_000

// step is a task or a timer that has not ended. Its times are on the stack's clock.
type step struct {
	effect table.Effect
	due    time.Time
	// giveUp is when a task that has run fails.
	giveUp time.Time
}

// StandIn runs a function of the test's in place of the task with that name.
func (s *Stack) StandIn(name string, run worker.TaskFunc) {
	s.tb.Helper()
	registered, err := worker.Inspect(worker.Config{}, func(m *worker.Mux) { m.Task(name, run) })
	s.check(err)
	s.standIns["task:"+name] = delivery.Adapt(registered.Senders)
}

// DeadTasks returns the names of the tasks that have failed since its last call with no handler to
// take the failure. In production each is a dead effect, so the test fails if any is left at its end.
func (s *Stack) DeadTasks() (names []string) {
	names, s.dead = s.dead, nil
	return names
}

// Now is the time on the stack's clock, which is the real one moved by Advance.
func (s *Stack) Now() time.Time { return time.Now().Add(s.run.Load().ahead) }

// Advance moves the stack's clock. On the way the timers that fall due fire, in order, and a task
// that returned an error is run again each hour and once at the end, until it is given up.
func (s *Stack) Advance(d time.Duration) {
	s.tb.Helper()
	r := s.run.Load()
	end := r.ahead + d
	s.check(s.runSteps(s.Now().Add(d + time.Millisecond)))
	r.ahead = end
	for i := range r.steps {
		if r.steps[i].effect.IsTask() {
			r.steps[i].due = s.Now()
		}
	}
	s.check(s.runSteps(s.Now()))
}

// runSteps takes the steps that are due by then, and those that they lead to.
func (s *Stack) runSteps(until time.Time) error {
	r := s.run.Load()
	s.playing.Add(1)
	defer s.playing.Add(-1)
	for range maxSteps {
		slices.SortStableFunc(r.steps, func(a, b step) int { return a.due.Compare(b.due) })
		if len(r.steps) == 0 || r.steps[0].due.After(until) && r.steps[0].due.After(s.Now()) {
			return nil
		}
		next := r.steps[0]
		r.steps, r.ahead = r.steps[1:], max(r.ahead, time.Until(next.due))
		if next.effect.IsTask() {
			if next = s.runTask(next); next.effect.Outcome == "" {
				r.steps = append(r.steps, next)
				continue
			}
		}
		e := delivery.OutcomeEvent(delivery.Message{
			ID: next.effect.ID, Type: next.effect.Type, Backfill: next.effect.Backfill, Body: must(pack.Unpack(next.effect.Body)),
		})
		e.Time = s.Now()
		if err := s.applyTwice(e); err != nil {
			return err
		}
		if claim := must(r.table.Claim(s.tb.Context(), e.Key())); next.effect.Outcome == table.Failed && claim.State == table.Unhandled {
			s.dead = append(s.dead, strings.TrimSuffix(e.Type, ".failed"))
		}
	}
	return errors.New("the tasks and timers keep starting each other")
}

// runTask runs a task twice under one key, as if the first answer had been lost.
func (s *Stack) runTask(task step) step {
	if !task.giveUp.IsZero() && !s.Now().Add(time.Second).Before(task.giveUp) {
		task.effect = delivery.EndTask(task.effect, table.Failed, nil, task.effect.Error)
		return task
	}
	// Under a context that has ended, the registered task only says when it is given up.
	ended, cancel := context.WithCancel(s.tb.Context())
	cancel()
	senders := s.run.Load().senders
	_, repeatFor, _ := senders.RunTask(ended, task.effect)
	if standIn, replaced := s.standIns[task.effect.Address]; replaced {
		senders = standIn
	}
	_, _, _ = senders.RunTask(s.tb.Context(), task.effect)
	result, _, err := senders.RunTask(s.tb.Context(), task.effect)
	task.effect.InDoubt = task.effect.InDoubt || errors.As(err, &delivery.UncertainError{})
	switch {
	case err == nil:
		task.effect = delivery.EndTask(task.effect, table.Sent, result, "")
	case errors.As(err, &delivery.PermanentError{}):
		task.effect = delivery.EndTask(task.effect, table.Failed, nil, err.Error())
	default:
		if task.giveUp.IsZero() {
			task.giveUp = s.Now().Add(repeatFor)
		}
		task.effect.Error, task.due = err.Error(), s.Now().Add(min(time.Hour, task.giveUp.Sub(s.Now())))
	}
	return task
}

// addSteps takes the tasks and timers of a commit.
func (r *run) addSteps(effects []table.Effect) {
	for _, e := range effects {
		if e.IsTask() {
			r.steps = append(r.steps, step{effect: e, due: time.Now().Add(r.ahead)})
		} else if e.IsTimer() {
			r.steps = append(r.steps, step{effect: e, due: e.Due.Add(r.ahead - time.Millisecond)})
		}
	}
}
