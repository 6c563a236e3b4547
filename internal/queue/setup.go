package queue

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const (
	// MaxBackoff is the longest that a message waits between two tries.
	MaxBackoff = 5 * time.Minute
	// maxReceives, at that pace, gives a message about a day before SQS dead-letters it.
	maxReceives = 400

	retention = 14 * 24 * time.Hour
)

// Create makes the queues that are missing, and gives all four the attributes that hookonce needs.
func (c Client) Create(ctx context.Context) error {
	for _, kind := range Kinds {
		dead, err := c.create(ctx, kind, kind.DeadName(c.stack), map[string]string{})
		if err != nil {
			return err
		}
		attributes, err := dead.Attributes(ctx)
		if err != nil {
			return err
		}
		redrive := fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, attributes["QueueArn"], maxReceives)
		if _, err := c.create(ctx, kind, kind.Name(c.stack), map[string]string{"RedrivePolicy": redrive}); err != nil {
			return err
		}
	}
	return nil
}

// create sets the attributes in a call of their own, since CreateQueue refuses a queue that exists with others.
// SQS encrypts a new queue by default.
func (c Client) create(ctx context.Context, kind Kind, name string, attributes map[string]string) (*Queue, error) {
	attributes["MaximumMessageSize"] = strconv.Itoa(maxBytes)
	attributes["MessageRetentionPeriod"] = strconv.Itoa(int(retention.Seconds()))
	out, err := c.sqs.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: &name})
	if err == nil {
		_, err = c.sqs.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: out.QueueUrl, Attributes: attributes})
	}
	if err != nil {
		return nil, fmt.Errorf("create queue %s: %w", name, err)
	}
	return newQueue(c.sqs, kind, name, out.QueueUrl), nil
}

// Attributes returns all of the queue's attributes, by SQS's names.
func (q *Queue) Attributes(ctx context.Context) (map[string]string, error) {
	out, err := q.client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: q.url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	if err != nil {
		return nil, fmt.Errorf("read queue %s: %w", q.Name, err)
	}
	return out.Attributes, nil
}

// Depth is SQS's estimate of the messages on the queue: waiting, held or delayed.
func (q *Queue) Depth(ctx context.Context) (int, error) {
	attributes, err := q.Attributes(ctx)
	return depthOf(attributes), err
}

func depthOf(attributes map[string]string) (depth int) {
	for _, suffix := range []string{"", "NotVisible", "Delayed"} {
		n, _ := strconv.Atoi(attributes["ApproximateNumberOfMessages"+suffix])
		depth += n
	}
	return depth
}

// URL is where others send to the queue.
func (q *Queue) URL() string { return *q.url }
