package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

// door is a way into a stack.
type door interface {
	// wrap turns a payment's event into what is delivered.
	wrap(t *trial, p payment) []byte
	deliverer(t *trial) deliverer
	// verify returns an error unless the stack holds exactly these payments.
	verify(ctx context.Context, t *trial, payments []payment) error
}

type stripeDoor struct{}

func (stripeDoor) wrap(_ *trial, p payment) []byte { return p.body }
func (stripeDoor) deliverer(t *trial) deliverer    { return t.postUntilAcked("/stripe", 30*time.Second) }

func (stripeDoor) verify(ctx context.Context, t *trial, payments []payment) error {
	b, err := t.stack.books(ctx)
	if err != nil {
		return err
	}
	if records, balances := b.errorsAgainst(payments); records+balances > 0 {
		return fmt.Errorf("%s has %d wrong records and %d wrong balances", t.stack, records, balances)
	}
	return nil
}

// snsDoor posts each event inside a signed notification. No built-in handler takes those, so hookonce
// claims and stores them.
type snsDoor struct{}

// notification has the payment's ID, by which the proxy knows that it was stored.
func notification(t *trial, p payment) snstest.Message {
	return snstest.Notification(t.proxy.URL, string(p.body)).With("MessageId", p.id)
}

func (snsDoor) wrap(t *trial, p payment) []byte { return notification(t, p).Signed().JSON() }
func (snsDoor) deliverer(t *trial) deliverer    { return t.postUntilAcked("/sns", 30*time.Second) }

func (snsDoor) verify(ctx context.Context, t *trial, payments []payment) error {
	claims, err := t.stack.(*hookonce).table.CountEvents(ctx, table.Unhandled)
	if err != nil {
		return err
	}
	if claims != len(payments) {
		return fmt.Errorf("hookonce stored %d events for %d messages", claims, len(payments))
	}
	for _, p := range payments {
		if writes := t.proxy.booked.count(p.id); writes != 1 {
			return fmt.Errorf("hookonce committed message %s %d times", p.id, writes)
		}
	}
	return nil
}

// queueDoor writes straight to a stack's queue, and these calls are not counted. Each stack gets the
// form in which it can tell a repeat: the peer the bare event, and hookonce an SNS envelope.
type queueDoor struct{}

func (queueDoor) wrap(t *trial, p payment) []byte {
	if _, bare := t.stack.(*peer); bare {
		return p.body
	}
	return notification(t, p).JSON()
}

func (queueDoor) deliverer(t *trial) deliverer {
	return func(ctx context.Context, body []byte) error {
		_, err := directSQS.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &t.queues[len(t.queues)-1], MessageBody: aws.String(string(body))})
		return err
	}
}

func (queueDoor) verify(ctx context.Context, t *trial, payments []payment) error {
	if _, bare := t.stack.(*peer); bare {
		return stripeDoor{}.verify(ctx, t, payments)
	}
	return snsDoor{}.verify(ctx, t, payments)
}
