package delivery

import (
	"context"
	"errors"
	"time"

	"github.com/hookonce/hookonce/internal/table"
)

// These functions say what an operator's word makes of an effect. The caller stores the result
// with Swap. An error says why the word is refused, and changes nothing.

// ErrHeld refuses a change to an effect that a worker may be sending.
var ErrHeld = errors.New("a worker holds it and may be sending it; try again in half a minute")

// Retry is what an operator asks of an effect.
type Retry struct {
	Due time.Time
	// To, if set, replaces the effect's destination.
	To *Destination
	// Again allows an effect that may have arrived, such as an email, to go a second time.
	Again bool
}

// Reopen makes an effect pending and untried, with a fresh three days.
func (r Retry) Reopen(e table.Effect) (table.Effect, error) {
	switch {
	case e.Held():
		return e, ErrHeld
	case e.Outcome != "" && !e.Waits():
		return e, errors.New("a task that has ended cannot run again, since its flow has gone on")
	case e.IsTimer() && e.State == table.Sent:
		return e, errors.New("the timer has fired")
	case r.To != nil && (e.AtMostOnce || e.IsTimer()):
		return e, errors.New("only a routed call or message can be sent elsewhere")
	case e.MayHaveArrived() && (!e.IsTask() || !e.Waits()) && !r.Again:
		return e, errors.New("it is " + e.State + " and may have arrived; to send it a second time, give its ID and --again")
	}
	note := table.Note{What: "retried", Operator: true}
	if e.MayHaveArrived() && !e.IsTask() {
		note.What, e.InDoubt, e.RepeatUntil = "sent again", false, time.Time{}
		e.Resends++
	}
	if r.To != nil {
		note.Detail = "moved from " + e.Target() + " to " + r.To.Address
		sameTarget := r.To.Address == e.Target()
		if e = r.To.Redirect(e); sameTarget && e.Route == "" {
			e.Route = fingerprint(e.Address) // or the old route would supply the old query again
		}
	}
	e.State, e.Token, e.HeldUntil, e.Failures = table.Pending, table.NewToken(), time.Time{}, 0
	e.Opened, e.Due = time.Now(), r.Due
	return e.Noted(note), nil
}

// Dismiss gives an effect up. A task that has not ended fails, and stays pending until a worker has queued that outcome.
func Dismiss(e table.Effect) (table.Effect, error) {
	switch {
	case e.Held():
		return e, ErrHeld
	case e.Closed():
		return e, errors.New("it is " + e.State + " already")
	case e.Outcome != "" && e.Waits():
		return e, errors.New("the task has ended, and its outcome is on its way")
	case e.IsTask() && e.Outcome == "":
		e = EndTask(e, table.Dismissed, nil, "an operator dismissed the task")
	default:
		e.State, e.Due = table.Dismissed, time.Now()
	}
	e.Token, e.HeldUntil = table.NewToken(), time.Time{}
	return e.Noted(table.Note{What: table.Dismissed, Operator: true}), nil
}

// Report notes what a provider says of an effect that it took, which proves that the effect was
// sent. A failure, such as a bounce, also becomes the effect's error. An unknown effect is
// ignored. After ErrHeld or any other error, report again later.
func (o *Outbox) Report(ctx context.Context, id, what, failure string) error {
	stored, err := o.cfg.Table.Effect(ctx, id)
	if stored == nil {
		return err
	}
	e := *stored
	settles := e.InDoubt && e.State != table.Dismissed
	switch last := len(e.History) - 1; {
	case e.Held():
		return ErrHeld
	case !settles && (failure == "" || last >= 0 && e.History[last].What == what):
		return nil
	case settles:
		e.State, e.InDoubt, e.HeldUntil, e.Due, e.Error = table.Sent, false, time.Time{}, time.Now(), ""
	}
	if e.Token = table.NewToken(); failure != "" {
		e.Error = failure
	}
	return o.cfg.Table.Swap(ctx, stored.Token, e.Noted(table.Note{What: what, Detail: failure}))
}
