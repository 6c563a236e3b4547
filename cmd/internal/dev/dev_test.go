package dev_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/dev"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/commit"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

func TestSettingsThatLeaveThisMachineAreRecognised(t *testing.T) {
	t.Setenv("PGHOST", "db.example.invalid")
	for connection, remote := range map[string]bool{
		"":                                   false,
		"postgres://localhost/app":           false,
		"postgres://u:p@[::1]:5433/app":      false,
		"postgres:///app?host=/var/run/pg":   false,
		"postgres://db.example.invalid/app":  true,
		"postgres:///app":                    true,
		"postgres://localhost,db.invalid/db": true,
		"postgres://localhost/app?host=db.example.invalid": true,
	} {
		if dev.RemoteDatabase(connection) != remote {
			t.Errorf("%q: remote is not %t", connection, remote)
		}
	}
	const local = "*=http://localhost:3000/hook?a=b sns:*=arn:aws:sns:us-east-1:000000000000:orders "
	if dev.RemoteRoutes(local) || !dev.RemoteRoutes(local+"*=https://localhost@orders.example.invalid/") {
		t.Error("routes are misjudged")
	}
}

func TestAShellReadsTheEnvFileWhateverAValueHolds(t *testing.T) {
	t.Parallel()
	const value = `it's $HOME "and" \ more`
	path := filepath.Join(t.TempDir(), "dev.env")
	if err := dev.WriteEnvFile(path, map[string]string{"SECRET": value}); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && printf %s "$SECRET"`, path).Output(); string(out) != value {
		t.Errorf("the shell read %q: %v", out, err)
	}
}

func start(t *testing.T, dir string) (*awstest.Stack, dev.Data) {
	t.Helper()
	stack := awstest.New(t)
	mailbox, err := local.NewMailbox(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(mailbox.Close)
	data := dev.Data{Dir: dir, AWS: stack.AWS, Stack: stack.Name, Mailbox: mailbox}
	if err := data.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	return stack, data
}

func TestTheWorkerOfADevThatWasKilledDoesNotOutlastIt(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	stack, data := start(t, dir)
	running := table.Heartbeat{Name: "killed", Seen: time.Now(), Until: time.Now().Add(time.Hour)}
	if err := errors.Join(stack.Table.PutHeartbeat(ctx, running), data.Close(ctx)); err != nil {
		t.Fatal(err)
	}
	stack, _ = start(t, dir)
	if workers, err := stack.Table.Workers(ctx); len(workers) > 0 || err != nil {
		t.Errorf("the workers are %v: %v", workers, err)
	}
}

func TestQueuedAndRetryingEventsOutlastARestart(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	named := func(id string) event.Event {
		return event.Event{Source: event.SQS, ID: id, Type: "message", Time: time.Now(), Body: []byte(id)}
	}

	stack, data := start(t, dir)
	data.Mailbox.Add(local.Email{To: "buyer@example.com"})
	events, err := stack.Queues.Open(ctx, queue.Events)
	if err != nil {
		t.Fatal(err)
	}
	retrying := func(tx *commit.Tx) error { tx.Claim.State = table.Retrying; return nil }
	err = errors.Join(events.Send(ctx, queue.Job{Event: named("queued")}),
		commit.New(stack.Table).Apply(ctx, commit.Request{Event: named("retrying")}, retrying), data.Close(ctx))
	if err != nil {
		t.Fatal(err)
	}

	stack, data = start(t, dir)
	if status, err := ops.New(stack.AWS, stack.Name).Status(ctx); status.Queued != 2 || len(data.Mailbox.Emails()) != 1 {
		t.Errorf("%d events are queued, and the mailbox has %v: %v", status.Queued, data.Mailbox.Emails(), err)
	}
}
