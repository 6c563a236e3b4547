package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/queue"
)

// reserve is the end of an invocation in which nothing is begun, so that an email under way can finish.
const reserve = delivery.Tail + 4*time.Second

// HandleSQS applies a batch that Lambda received, and lists the messages to deliver again; the
// mapping must have ReportBatchItemFailures. A FIFO group is applied in order, and stops at its first
// message that must be retried.
//
// The batch's effects then get three seconds. Sweep sends the rest, and for the next minute all that go
// to a target that was too slow. Nothing runs once HandleSQS has returned. Calls must not overlap.
func (w *Worker) HandleSQS(ctx context.Context, batch events.SQSEvent) (response events.SQSEventResponse, err error) {
	work, cancel, err := withReserve(ctx)
	if err != nil {
		return response, err
	}
	defer cancel()

	byQueue := map[string][]queue.Message{}
	for _, record := range batch.Records {
		byQueue[record.EventSourceARN] = append(byQueue[record.EventSourceARN], queue.FromLambda(record))
	}
	var handling sync.WaitGroup
	handling.Go(func() { w.beatEachMinute(work) })
	var again sync.Map
	for arn, messages := range byQueue {
		address := queue.ParseARN(arn)
		for _, sequence := range queue.Sequences(messages, address.FIFO()) {
			handling.Go(func() {
				for _, m := range w.handleSequence(ctx, work, address, sequence) {
					again.Store(m.CopyID, true)
				}
			})
		}
	}
	// The outbox must halt on time even if a message is still being settled.
	halted := make(chan struct{})
	inTime := context.AfterFunc(work, func() { w.drain(work); close(halted) })
	handling.Wait()
	if !inTime() {
		<-halted
	}
	w.drain(work)

	response.BatchItemFailures = []events.SQSBatchItemFailure{}
	for _, record := range batch.Records {
		if _, failed := again.Load(record.MessageId); failed {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: record.MessageId})
		}
	}
	return response, nil
}

// handleSequence handles messages in order until one must be retried, and returns that one and those after it.
func (w *Worker) handleSequence(ctx, work context.Context, address queue.Address, messages []queue.Message) (again []queue.Message) {
	from, address := w.originOf(address)
	for i, m := range messages {
		retryIn := w.handle(work, from, m)
		if retryIn == 0 {
			continue
		}
		q, err := w.queues.OpenOutside(ctx, address)
		if err == nil {
			err = q.Release(ctx, messages[i:], retryIn)
		}
		if err != nil {
			w.cfg.Log.Warn("message waits for its queue's visibility time-out", "message", m.ID, "error", err)
		}
		return messages[i:]
	}
	return nil
}

// originOf says how far the messages of a mapped queue are trusted, and adds the queue's URL if it is known.
func (w *Worker) originOf(address queue.Address) (origin, queue.Address) {
	for _, outside := range w.mux.queues {
		if outside.address.Same(address) {
			return outside.origin(), outside.address
		}
	}
	if address.Name == queue.Events.Name(w.cfg.Name) {
		return origin{kind: queue.Events}, address
	}
	// Whatever else is mapped to the function is trusted as little as the inbox.
	return origin{kind: queue.Inbox, fifo: address.FIFO()}, address
}

// Sweep delivers the effects that are due, for a schedule to call where Run is not used, and logs
// the counts that alarms watch. Nothing runs once it has returned.
func (w *Worker) Sweep(ctx context.Context) error {
	work, cancel, err := withReserve(ctx)
	if err != nil {
		return err
	}
	defer cancel()
	var renewing sync.WaitGroup
	defer renewing.Wait()
	renewing.Go(func() { w.renewDeadLetters(work) })
	overdue, err := w.outbox.Sweep(work)
	if err != nil {
		return err
	}
	return w.reportHealth(ctx, overdue)
}

func withReserve(ctx context.Context) (context.Context, context.CancelFunc, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(15 * time.Minute)
	}
	if left := time.Until(deadline); left <= reserve {
		return nil, nil, fmt.Errorf("%s is too little time to finish an email: give the function a time-out of 60 seconds or more", left.Round(time.Second))
	}
	work, cancel := context.WithDeadline(ctx, deadline.Add(-reserve))
	return work, cancel, nil
}
