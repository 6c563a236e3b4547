package queue

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// Message is a received message.
type Message struct {
	// ID and Sent are those that SQS gave the message first, even if it has been moved since.
	ID   string
	Sent time.Time
	Body string
	// Source names the outside queue that the message was moved from, if it was. Anyone who may send
	// to a queue can set it, so it means something only on the events queue and its dead-letter queue.
	Source string
	// Reason is why a worker moved the message to a dead-letter queue, if one did.
	Reason string

	// CopyID is the ID that SQS gave this copy of the message.
	CopyID   string
	Receipt  string
	Group    string
	Receives int
	// Enqueued is when this copy of the message was sent, which is when its retention began.
	Enqueued, FirstReceived time.Time

	attributes map[string]attribute
}

// attribute is a message attribute. It has either Text or Binary.
type attribute struct {
	Type   string  `json:"type"`
	Text   *string `json:"text,omitempty"`
	Binary []byte  `json:"binary,omitempty"`
}

// Attributes returns the sender's message attributes, with binary ones in base64.
func (m Message) Attributes() map[string]string {
	if len(m.attributes) == 0 {
		return nil
	}
	values := make(map[string]string, len(m.attributes))
	for name, a := range m.attributes {
		if values[name] = aws.ToString(a.Text); len(a.Binary) > 0 {
			values[name] = base64.StdEncoding.EncodeToString(a.Binary)
		}
	}
	return values
}

func newMessage(id, body, receipt string, system map[string]string, attributes map[string]attribute) Message {
	instant := func(name string) time.Time {
		if at, _ := strconv.ParseInt(system[name], 10, 64); at > 0 {
			return time.UnixMilli(at).UTC()
		}
		return time.Now()
	}
	m := Message{
		ID: id, CopyID: id, Body: body, Receipt: receipt, Group: system["MessageGroupId"], attributes: attributes,
		Enqueued: instant("SentTimestamp"), FirstReceived: instant("ApproximateFirstReceiveTimestamp"),
	}
	m.Sent = m.Enqueued
	m.Receives, _ = strconv.Atoi(system["ApproximateReceiveCount"])
	m.restore()
	return m
}

// FromLambda reads a message that Lambda received.
func FromLambda(r events.SQSMessage) Message {
	attributes := map[string]attribute{}
	for name, a := range r.MessageAttributes {
		attributes[name] = attribute{a.DataType, a.StringValue, a.BinaryValue}
	}
	return newMessage(r.MessageId, r.Body, r.ReceiptHandle, r.Attributes, attributes)
}

// Receive waits up to wait for messages, and hides them for visibility.
func (q *Queue) Receive(ctx context.Context, wait, visibility time.Duration) ([]Message, error) {
	out, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:              q.url,
		MaxNumberOfMessages:   maxEntries,
		WaitTimeSeconds:       seconds(wait),
		VisibilityTimeout:     seconds(visibility),
		MessageAttributeNames: []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{
			types.MessageSystemAttributeNameSentTimestamp,
			types.MessageSystemAttributeNameApproximateReceiveCount,
			types.MessageSystemAttributeNameApproximateFirstReceiveTimestamp,
			types.MessageSystemAttributeNameMessageGroupId,
		},
	})
	if err != nil {
		return nil, fmt.Errorf("receive from queue %s: %w", q.Name, err)
	}
	messages := make([]Message, len(out.Messages))
	for i, m := range out.Messages {
		attributes := map[string]attribute{}
		for name, a := range m.MessageAttributes {
			attributes[name] = attribute{aws.ToString(a.DataType), a.StringValue, a.BinaryValue}
		}
		messages[i] = newMessage(aws.ToString(m.MessageId), aws.ToString(m.Body), aws.ToString(m.ReceiptHandle), m.Attributes, attributes)
	}
	return messages, nil
}
