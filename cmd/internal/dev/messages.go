package dev

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// message is what waited on a queue when dev stopped.
type message struct {
	// Queue is the queue's name after that of the stack, as in "-events".
	Queue      string                                 `json:"queue"`
	Body       string                                 `json:"body"`
	Attributes map[string]types.MessageAttributeValue `json:"attributes,omitempty"`
}

func (d Data) takeMessages(ctx context.Context) (messages []message, err error) {
	client := sqs.NewFromConfig(d.AWS)
	for _, kind := range queue.Kinds {
		for _, name := range []string{kind.Name(d.Stack), kind.DeadName(d.Stack)} {
			found, err := client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name})
			if err != nil {
				return messages, err
			}
			for more := true; more; {
				out, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
					QueueUrl: found.QueueUrl, MaxNumberOfMessages: 10, VisibilityTimeout: 600, MessageAttributeNames: []string{"All"},
				})
				if err != nil {
					return messages, err
				}
				for _, m := range out.Messages {
					messages = append(messages, message{strings.TrimPrefix(name, d.Stack), aws.ToString(m.Body), m.MessageAttributes})
				}
				more = len(out.Messages) > 0
			}
		}
	}
	return messages, nil
}

func (d Data) sendMessages(ctx context.Context, messages []message) error {
	client := sqs.NewFromConfig(d.AWS)
	for _, m := range messages {
		found, err := client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: aws.String(d.Stack + m.Queue)})
		if err == nil {
			_, err = client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: found.QueueUrl, MessageBody: &m.Body, MessageAttributes: m.Attributes})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// queueRetrying queues the events whose handlers were failing. Their messages were hidden until
// the next try, so they could not be saved.
func (d Data) queueRetrying(ctx context.Context) error {
	events, err := queue.NewClient(d.AWS, d.Stack).Open(ctx, queue.Events)
	if err != nil {
		return err
	}
	t := table.New(d.AWS, d.Stack)
	for claim, listErr := range t.Claims(ctx, table.Retrying) {
		e, err := t.Event(ctx, claim.Key)
		if err = errors.Join(listErr, err); err == nil {
			err = events.Send(ctx, queue.Job{Event: e})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// StandInQueue makes a queue on the emulator with the name that a queue's URL has, and returns its URL there.
// What is not a queue's URL comes back as it is, for the setting's own check to refuse.
func StandInQueue(ctx context.Context, cfg aws.Config, url string) (string, error) {
	address, err := queue.ParseURL(url)
	if err != nil {
		return url, nil
	}
	in := &sqs.CreateQueueInput{QueueName: &address.Name}
	if address.FIFO() {
		in.Attributes = map[string]string{"FifoQueue": "true"}
	}
	out, err := sqs.NewFromConfig(cfg).CreateQueue(ctx, in)
	if err != nil {
		return "", err
	}
	// The emulator's own URLs name a port on which it does not listen.
	created, err := queue.ParseURL(aws.ToString(out.QueueUrl))
	return *cfg.BaseEndpoint + "/" + created.Account + "/" + created.Name, err
}
