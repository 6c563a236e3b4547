package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

// door is a way into a stack. It prepares the delivery of a payment's event, which may be made more than once.
type door func(payment) delivery

func doors(openers ...opener[door]) []opener[door] { return openers }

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

// thinDoor pushes thin notifications, whose snapshot twins the worker must fetch from the stand-in for Stripe.
func thinDoor(_ context.Context, t *trial) (door, error) {
	account := &stripetest.Account{}
	t.set("HOOKONCE_ASK_STRIPE", "on")
	t.set("STRIPE_API_KEY", stripetest.LiveKey)
	t.set("STRIPE_API_BASE", t.serve(account))
	return func(p payment) delivery {
		twin, err := event.FromStripe(p.body)
		if err != nil {
			return func(context.Context) error { return err }
		}
		return t.post("/stripe", account.Thin(twin), signAsStripe)
	}, nil
}

func eventBridgeDoor(ctx context.Context, t *trial) (door, error) {
	url, err := t.addQueue(ctx, "stripe-"+rand.Text())
	t.set("HOOKONCE_STRIPE_QUEUE", url)
	return func(p payment) delivery {
		return enqueue(url, fmt.Appendf(nil, `{"version":"0","id":%q,"detail-type":"payment_intent.succeeded",`+
			`"source":"aws.partner/stripe.com/ed_1","time":"2027-01-04T10:00:00Z","detail":%s}`, rand.Text(), p.body), nil)
	}, err
}

// queueDoor is a queue of the user's own, whose messages have their key in an attribute. On a FIFO queue,
// a customer is a group, and each delivery has a deduplication ID of its own, so that SQS drops no repeat.
func queueDoor(source string, fifo bool) opener[door] {
	return func(ctx context.Context, t *trial) (door, error) {
		name := source + "-" + rand.Text()
		if fifo {
			name += ".fifo"
		}
		url, err := t.addQueue(ctx, name)
		t.set("HOOKONCE_QUEUES", source+"="+url+",key=attribute:key")
		t.patterns = append(t.patterns, source+":message")
		return func(p payment) delivery {
			return enqueue(url, p.body, func(in *sqs.SendMessageInput) {
				in.MessageAttributes = map[string]types.MessageAttributeValue{"key": {DataType: new("String"), StringValue: &p.id}}
				if fifo {
					in.MessageGroupId, in.MessageDeduplicationId = &p.customer, new(rand.Text())
				}
			})
		}, err
	}
}

// providerDoor is the endpoint of a source that has its scheme's name.
func providerDoor(scheme string) opener[door] {
	return func(_ context.Context, t *trial) (door, error) {
		t.set("HOOKONCE_SOURCES", scheme+"="+scheme+":"+sourceSecret)
		t.patterns = append(t.patterns, scheme+":*")
		return func(p payment) delivery {
			return t.post("/in/"+scheme, p.body, func(body []byte) http.Header {
				return provider.Schemes[scheme].Sign(event.Event{ID: p.id, Type: "paid", Body: body}, sourceSecret)
			})
		}, nil
	}
}
