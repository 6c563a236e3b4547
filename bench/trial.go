package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// setup is the ways into a stack, and the places that each payment must reach.
type setup struct {
	// doors is Stripe's webhook alone if it is empty.
	doors []opener[door]
	sinks []opener[sink]
	// repeatElsewhere sends the repeats of every other event through the next doors.
	repeatElsewhere bool
	// program, if set, names a binary beside hookonce's that runs instead, and metadata is what it needs in a payment.
	program, metadata string
}

// opener starts a door or a sink, and gives the trial the settings for it.
type opener[T any] func(context.Context, *trial) (T, error)

// trial is one stack on fresh tables and queues, with the doors and sinks of a setup.
type trial struct {
	resources

	stack           stack
	cloud           *cloud
	doors           []door
	sinks           []sink
	repeatElsewhere bool
	// settings are the variables that lead the stack to its doors and sinks.
	settings map[string]string
	// patterns match the events of the doors whose events billing does not book.
	patterns []string
	cleanups []func()

	log       *os.File
	addresses []string
	processes []*process

	// patience is how long a sender first waits for an ack. turn picks the process that it tries, and
	// retries counts the deliveries that were not acked.
	patience      time.Duration
	turn, retries atomic.Int64
	// sent counts the deliveries of each payment.
	sent tally
}

// newTrial starts no process of the stack.
func (h *harness) newTrial(ctx context.Context, s stack, plan setup) (t *trial, err error) {
	file, err := os.Create(filepath.Join(h.logs, fmt.Sprintf("%d-%s.log", h.trials.Add(1), s)))
	if err != nil {
		return nil, err
	}
	t = &trial{
		stack: s, cloud: newCloud(), log: file, patience: 30 * time.Second, repeatElsewhere: plan.repeatElsewhere,
		settings: map[string]string{"STRIPE_WEBHOOK_SECRET": stripeSecret},
	}
	if ours, ok := s.(*hookonce); ok && plan.program != "" {
		ours.binary = filepath.Join(filepath.Dir(ours.binary), plan.program)
	}
	if len(plan.doors) == 0 {
		plan.doors = doors(stripeDoor)
	}
	if t.resources, err = s.create(ctx); err == nil {
		if t.doors, err = openAll(ctx, t, plan.doors); err == nil {
			t.sinks, err = openAll(ctx, t, plan.sinks)
		}
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func openAll[T any](ctx context.Context, t *trial, openers []opener[T]) (opened []T, err error) {
	for _, open := range openers {
		one, err := open(ctx, t)
		if err != nil {
			return nil, err
		}
		opened = append(opened, one)
	}
	return opened, nil
}

// set gives a variable a value, or one more if it is a list.
func (t *trial) set(name, value string) {
	t.settings[name] = strings.TrimSpace(t.settings[name] + " " + value)
}

// serve starts an HTTP server for as long as the trial lasts, and returns its URL.
func (t *trial) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.cleanups = append(t.cleanups, server.Close)
	return server.URL
}

func (t *trial) close() {
	t.stopProcesses()
	for _, cleanup := range t.cleanups {
		cleanup()
	}
	t.cloud.Close()
	t.remove(context.Background())
	_ = t.log.Close()
}

func (t *trial) stopProcesses() {
	var all sync.WaitGroup
	for _, p := range t.processes {
		all.Go(p.stop)
	}
	all.Wait()
}

// connect gives a command the trial's settings. It inherits no variable, so it can find no real account.
func (t *trial) connect(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, t.cloud.Env()...)
	for name, value := range t.settings {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (t *trial) launch(address string) (*process, error) {
	return startProcess(t.connect(t.stack.serve(address)), t.log)
}

// start adds n processes, and waits until they listen.
func (t *trial) start(ctx context.Context, n int) error {
	for range n {
		address, err := freeAddress(ctx)
		if err != nil {
			return err
		}
		p, err := t.launch(address)
		if err != nil {
			return err
		}
		t.addresses, t.processes = append(t.addresses, address), append(t.processes, p)
		if err := p.awaitListening(ctx, address); err != nil {
			return err
		}
	}
	return t.checkRunning()
}

func (t *trial) checkRunning() error {
	for _, p := range t.processes {
		if !p.running() {
			return fmt.Errorf("%s exited by itself", t.stack)
		}
	}
	return nil
}

// footprint returns the CPU time of all processes, and the highest peak of memory.
func (t *trial) footprint() (cpu time.Duration, peakMiB float64, err error) {
	for _, p := range t.processes {
		used, err := p.cpu()
		if err != nil {
			return 0, 0, err
		}
		peak, err := p.peakMiB()
		if err != nil {
			return 0, 0, err
		}
		cpu, peakMiB = cpu+used, max(peakMiB, peak)
	}
	return cpu, peakMiB, nil
}

// finish waits until n payments have reached every sink, and returns when the last did. It then lets the stack
// clear the repeats that still wait on its queues, but does not wait for those that are hidden: a
// visibility time-out is not throughput.
func (t *trial) finish(ctx context.Context, n int) (end time.Time, err error) {
	err = await(ctx, t.stack.String()+" has dealt with every event", 20*time.Millisecond, func() (bool, error) {
		for _, s := range t.sinks {
			count, latest := s.arrived()
			if count < n {
				return false, t.checkRunning()
			}
			if latest.After(end) {
				end = latest
			}
		}
		waiting, _, err := t.depth(ctx)
		return waiting == 0 && t.cloud.idle() > 500*time.Millisecond, err
	})
	return end, err
}

// audit asks every sink what is doubled, missing or wrong.
func (t *trial) audit(ctx context.Context, payments []payment, found figures) error {
	for _, s := range t.sinks {
		if err := s.audit(ctx, payments, found); err != nil {
			return err
		}
	}
	return nil
}

// verify returns an error unless each payment has reached every sink exactly once.
func (t *trial) verify(ctx context.Context, payments []payment) error {
	found := figures{}
	err := t.audit(ctx, payments, found)
	for f, n := range found {
		if n > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s: %g", t.stack, f.name, n))
		}
	}
	return err
}
