package ops_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

func (f fixture) deny(op string) {
	f.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == op {
			return awstest.Error(http.StatusBadRequest, "AccessDeniedException")
		}
		return c.Forward()
	})
}

// faults is the checks that did not pass, one a line.
func (f fixture) faults() string {
	var text strings.Builder
	for _, finding := range f.ops.Examine(f.t.Context()) {
		if finding.Result != ops.OK {
			text.WriteString(finding.Check + ": " + finding.Detail + "\n")
		}
	}
	return text.String()
}

func TestExamineWritesNothing(t *testing.T) {
	f := newFixture(t)
	if faults := f.faults(); faults != "" {
		t.Error(faults)
	}
	out, err := dynamodb.NewFromConfig(f.AWS).Scan(t.Context(), &dynamodb.ScanInput{TableName: &f.Name})
	if f.check(err); len(out.Items) > 0 {
		t.Errorf("the table holds %v", out.Items)
	}
}

func TestExamineFindsAMissingPermission(t *testing.T) {
	for op, check := range map[string]string{
		"BatchGetItem": "table reads", "Query": "table reads", "PutItem": "table writes",
		"TransactWriteItems": "table writes", "GetQueueAttributes": "events queue",
	} {
		t.Run(op, func(t *testing.T) {
			f := newFixture(t)
			f.deny(op)
			if faults := f.faults(); !strings.HasPrefix(faults, check+": ") || !strings.Contains(faults, "allow that action") {
				t.Errorf("faults: %s", faults)
			}
		})
	}
}

func TestExamineFindsAQueueThatCouldLoseAMessage(t *testing.T) {
	for attribute, tc := range map[string]struct{ value, want string }{
		"MaximumMessageSize":     {"262144", "takes only 262144 bytes"},
		"MessageRetentionPeriod": {"345600", "drops a message after 4.0 days"},
		"RedrivePolicy":          {`{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:other","maxReceiveCount":3}`, "does not dead-letter to"},
	} {
		t.Run(attribute, func(t *testing.T) {
			f := newFixture(t)
			inbox, err := f.Queues.Open(t.Context(), queue.Inbox)
			f.check(err)
			_, err = sqs.NewFromConfig(f.AWS).SetQueueAttributes(t.Context(), &sqs.SetQueueAttributesInput{
				QueueUrl: new(inbox.URL()), Attributes: map[string]string{attribute: tc.value},
			})
			f.check(err)
			if faults := f.faults(); !strings.HasPrefix(faults, "inbox queue: ") || !strings.Contains(faults, tc.want) {
				t.Errorf("faults: %s", faults)
			}
		})
	}
}
