package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/loopback"
	"github.com/hookonce/hookonce/internal/table"
)

// devStackHeader is how the doors of `dev` tell `send --wait` where their emulator is, so that it
// needs no settings. Its value is "ENDPOINT REGION NAME".
const devStackHeader = "Hookonce-Dev-Stack"

type devStack struct{ endpoint, region, name string }

// devStackOf believes only a server on this machine, and only about an emulator on this machine.
func devStackOf(doorURL string, answer http.Header) devStack {
	isLocal := func(address string) bool {
		u, err := url.Parse(address)
		return err == nil && loopback.Is(u.Hostname())
	}
	fields := strings.Fields(answer.Get(devStackHeader))
	if len(fields) != 3 || !isLocal(doorURL) || !isLocal(fields[0]) {
		return devStack{}
	}
	return devStack{fields[0], fields[1], fields[2]}
}

// sendOutcome is what became of an event that was sent.
type sendOutcome struct {
	Key     string       `json:"key"`
	Type    string       `json:"type"`
	State   string       `json:"state"`
	Error   string       `json:"error,omitempty"`
	Effects []ops.Effect `json:"effects"`
}

func (o sendOutcome) hasEffect(states ...string) bool {
	return slices.ContainsFunc(o.Effects, func(e ops.Effect) bool { return slices.Contains(states, e.State) })
}

func (o sendOutcome) underWay() bool {
	return o.State == ops.Queued || o.State == table.Retrying || o.hasEffect(table.Pending)
}

// wait prints what became of each event that was queued, and fails unless all went well in time.
func (c *sendCommand) wait(ctx context.Context, a *app, answers []answer) error {
	stack, err := c.stackOf(ctx, answers[0].dev)
	if err != nil {
		return fmt.Errorf("the events were delivered, but --wait cannot read the stack: %w", err)
	}
	deadline, seen := time.Now().Add(c.Timeout), map[string]bool{}
	var failed, late int
	for _, answer := range answers {
		if seen[answer.key] || answer.Text == "ignored" {
			continue
		}
		seen[answer.key] = true
		outcome, err := awaitOutcome(ctx, stack, answer, deadline)
		if err == nil {
			err = c.printOutcome(a, outcome)
		}
		switch {
		case err != nil:
			return err
		case outcome.underWay():
			late++
		case outcome.State == table.Failed || outcome.hasEffect(table.Dead, table.Uncertain):
			failed++
		}
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %d events failed, or have an effect that did", failed, len(seen))
	case late > 0:
		return fmt.Errorf("%d of %d events are still under way in the stack %s after %s", late, len(seen), stack.Name, c.Timeout)
	default:
		return nil
	}
}

func (c *sendCommand) stackOf(ctx context.Context, dev devStack) (*ops.Stack, error) {
	if dev.endpoint == "" {
		return c.operate(ctx)
	}
	cfg := aws.Config{BaseEndpoint: &dev.endpoint, Region: dev.region, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
	return ops.New(cfg, dev.name), nil
}

func awaitOutcome(ctx context.Context, stack *ops.Stack, sent answer, deadline time.Time) (sendOutcome, error) {
	outcome := sendOutcome{Key: sent.key, Type: sent.Type, State: ops.Queued, Effects: []ops.Effect{}}
	for looks := 1; ; looks++ {
		if story, err := stack.Story(ctx, sent.key); err == nil {
			outcome.State, outcome.Error, outcome.Effects = story.State, story.Error, story.Effects
		} else if !errors.Is(err, ops.ErrNotFound) {
			return outcome, err
		}
		if !outcome.underWay() || time.Now().After(deadline) {
			return outcome, nil
		}
		if err := backoff.Sleep(ctx, backoff.Delay(20*time.Millisecond, time.Second, looks)); err != nil {
			return outcome, err
		}
	}
}

func (c *sendCommand) printOutcome(a *app, o sendOutcome) error {
	err := c.print(a, o, strings.TrimSpace(fmt.Sprintf("%s  %s  %s  %s", o.Key, o.Type, o.State, o.Error)))
	for _, e := range o.Effects {
		if !c.JSON && err == nil {
			err = c.print(a, e, "  "+strings.TrimSpace(fmt.Sprintf("%s  %s  %s  %s", e.Type, e.Target, e.State, e.Error)))
		}
	}
	return err
}
