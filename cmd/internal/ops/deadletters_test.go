package ops_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

func (f fixture) bury(kind queue.Kind, id, body string) {
	f.t.Helper()
	dead, err := f.Queues.OpenDead(f.t.Context(), kind)
	f.check(err)
	f.check(dead.Adopt(f.t.Context(), queue.Message{ID: id, Sent: time.Now(), Body: body}, ""))
}

func TestDeadLettersAreListedAndThenRedrivenUnderTheirKeys(t *testing.T) {
	f := newFixture(t)
	const inbox = 25
	want := []string{"stripe:evt_1"}
	for i := range inbox {
		f.bury(queue.Inbox, fmt.Sprint("m", i), "text")
		want = append(want, fmt.Sprint("sqs:m", i))
	}
	slices.Sort(want)
	dead, err := f.Queues.OpenDead(t.Context(), queue.Events)
	f.check(err)
	f.check(dead.Send(t.Context(), queue.Job{Event: stripeEvent("evt_1")}))

	all(t, f.ops.DeadLetters(t.Context(), 3, false))
	var listed []string
	for _, letter := range all(t, f.ops.DeadLetters(t.Context(), 0, false)) {
		listed = append(listed, letter.Key)
	}
	if slices.Sort(listed); !slices.Equal(listed, want) {
		t.Fatalf("listed %q", listed)
	}
	queued := slices.Repeat([]string{ops.Queued}, len(want))
	f.wantOutcomes(f.ops.Redrive(t.Context(), true), queued...)
	f.wantOutcomes(f.ops.Redrive(t.Context(), false), queued...)

	f.run(f.worker(""))
	f.await(ops.Counts{})
	var claimed []string
	for _, e := range all(t, f.ops.Events(t.Context(), ops.EventFilter{})) {
		claimed = append(claimed, e.Key)
	}
	if slices.Sort(claimed); !slices.Equal(claimed, want) {
		t.Errorf("claimed %q", claimed)
	}
}

func TestRedriveEndsWhileAWorkerSendsTheMessageBack(t *testing.T) {
	f := newFixture(t)
	f.bury(queue.Events, "m1", "unreadable")
	f.run(f.worker(""))
	f.wantOutcomes(f.ops.Redrive(t.Context(), false), ops.Queued)
	f.await(ops.Counts{DeadLetters: 1})
	letters := all(t, f.ops.DeadLetters(t.Context(), 0, true))
	if len(letters) != 1 || letters[0].ID != "m1" || letters[0].Key != "" || string(letters[0].Body) != "unreadable" {
		t.Errorf("dead letters are %+v", letters)
	}
}

func TestADeadLetterStaysIfItsQueueRefusesIt(t *testing.T) {
	f := newFixture(t)
	f.bury(queue.Inbox, "m1", "text")
	f.deny("SendMessage")
	f.wantOutcomes(f.ops.Redrive(t.Context(), false), ops.Refused)
	f.Intercept(awstest.Call.Forward)
	f.wantOutcomes(f.ops.Redrive(t.Context(), false), ops.Queued)
}

// SQS can answer a short wait with nothing while it has messages.
func TestAnEmptyAnswerIsNotTakenForAnEmptyQueue(t *testing.T) {
	f := newFixture(t)
	f.bury(queue.Inbox, "m1", "text")
	var emptyAnswers atomic.Int64
	f.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "ReceiveMessage" && bytes.Contains(c.Body, []byte(queue.Inbox.DeadName(f.Name))) && emptyAnswers.Add(-1) >= 0 {
			return awstest.JSON(http.StatusOK, map[string]any{})
		}
		return c.Forward()
	})

	emptyAnswers.Store(100)
	if letters, _, err := ops.Take(f.ops.DeadLetters(t.Context(), 0, false), 0); err == nil {
		t.Errorf("the list %+v passed for complete", letters)
	}
	emptyAnswers.Store(1)
	f.wantOutcomes(f.ops.Redrive(t.Context(), false), ops.Queued)
}
