package main

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

// door is a way into a stack. It prepares the delivery of a payment's event, which may be made more than once.
type door func(payment) delivery

func doors(openers ...func(context.Context, *trial) (door, error)) []func(context.Context, *trial) (door, error) {
	return openers
}

func stripeDoor(_ context.Context, t *trial) (door, error) {
	return func(p payment) delivery { return t.post("/stripe", p.body, signAsStripe) }, nil
}

// notification has the payment's ID as its own, by which the harness knows that it was stored.
func notification(t *trial, p payment) snstest.Message {
	return snstest.Notification(t.cloud.URL, string(p.body)).With("MessageId", p.id)
}

func snsDoor(_ context.Context, t *trial) (door, error) {
	t.set("HOOKONCE_SNS_TOPICS", snstest.Topic)
	t.patterns = append(t.patterns, "sns:*")
	return func(p payment) delivery {
		return t.post("/sns", notification(t, p).Signed().JSON(), func([]byte) http.Header { return http.Header{} })
	}, nil
}

func inboxDoor(ctx context.Context, t *trial) (door, error) {
	inbox, err := t.stack.(*hookonce).queues.Open(ctx, queue.Inbox)
	t.patterns = append(t.patterns, "sns:*")
	return func(p payment) delivery { return enqueue(inbox.URL(), notification(t, p).JSON(), nil) }, err
}

// enqueue writes straight to a queue, and these calls are not counted. If edit is set, it completes each request.
func enqueue(url string, body []byte, edit func(*sqs.SendMessageInput)) delivery {
	return func(ctx context.Context) error {
		in := &sqs.SendMessageInput{QueueUrl: &url, MessageBody: new(string(body))}
		if edit != nil {
			edit(in)
		}
		_, err := directSQS.SendMessage(ctx, in)
		return err
	}
}
