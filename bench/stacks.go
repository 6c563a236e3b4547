package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hookonce/hookonce/internal/awsconf"
	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker/billing"
)

// The harness's own calls bypass the proxy.
var (
	directDB  = dynamodb.NewFromConfig(awsconf.Tune(local.AWS()))
	directSQS = sqs.NewFromConfig(awsconf.Tune(local.AWS()))
)

// stack is hookonce or the peer.
type stack interface {
	fmt.Stringer
	create(ctx context.Context) (resources, error)
	// serve returns the command of one process, with the environment that is particular to the stack.
	serve(address string) *exec.Cmd
	// pending counts the effects that the stack still owes.
	pending(ctx context.Context) (int, error)
	books(ctx context.Context) (books, error)
}

// resources are a stack's tables by name and its queues by URL.
type resources struct{ tables, queues []string }

func (r *resources) addQueue(ctx context.Context, name string) (url string, err error) {
	in := &sqs.CreateQueueInput{QueueName: &name}
	if strings.HasSuffix(name, ".fifo") {
		in.Attributes = map[string]string{"FifoQueue": "true"}
	}
	out, err := directSQS.CreateQueue(ctx, in)
	if err != nil {
		return "", err
	}
	r.queues = append(r.queues, *out.QueueUrl)
	return *out.QueueUrl, nil
}

// depth counts the messages that wait on the queues, and those that are hidden.
func (r resources) depth(ctx context.Context) (waiting, hidden int, err error) {
	for _, url := range r.queues {
		out, err := directSQS.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &url, AttributeNames: []sqstypes.QueueAttributeName{"All"}})
		if err != nil {
			return 0, 0, err
		}
		w, _ := strconv.Atoi(out.Attributes["ApproximateNumberOfMessages"])
		h, _ := strconv.Atoi(out.Attributes["ApproximateNumberOfMessagesNotVisible"])
		waiting, hidden = waiting+w, hidden+h
	}
	return waiting, hidden, nil
}

// remove keeps one run's data from slowing the emulator for the next.
func (r resources) remove(ctx context.Context) {
	for _, name := range r.tables {
		_, _ = directDB.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &name})
	}
	for _, url := range r.queues {
		_, _ = directSQS.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: &url})
	}
}

type hookonce struct {
	binary, name string
	env          []string
	table        *table.Table
	queues       queue.Client
}

// hookonce returns a new stack with default settings.
func (h *harness) hookonce() *hookonce {
	name := "bench-" + rand.Text()[:8]
	return &hookonce{
		binary: h.binary, name: name, env: slices.Concat([]string{"HOOKONCE_NAME=" + name}, h.env),
		table: table.New(local.AWS(), name), queues: queue.NewClient(local.AWS(), name),
	}
}

func (*hookonce) String() string { return "hookonce" }

func (s *hookonce) create(ctx context.Context) (resources, error) {
	r := resources{tables: []string{s.name}}
	if err := errors.Join(s.table.Create(ctx), s.queues.Create(ctx)); err != nil {
		return r, err
	}
	for _, kind := range []queue.Kind{queue.Events, queue.Inbox} {
		q, err := s.queues.Open(ctx, kind)
		if err != nil {
			return r, err
		}
		r.queues = append(r.queues, q.URL())
	}
	return r, nil
}

func (s *hookonce) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.binary, args...) //nolint:gosec // the program under test
	cmd.Env = slices.Clone(s.env)
	return cmd
}

func (s *hookonce) serve(address string) *exec.Cmd { return s.command("serve", "--listen", address) }

func (s *hookonce) pending(ctx context.Context) (int, error) {
	timers, timersErr := s.table.CountEffects(ctx, table.Scheduled)
	due, err := s.table.CountEffects(ctx, table.Pending)
	return timers + due, errors.Join(timersErr, err)
}

func (s *hookonce) books(ctx context.Context) (books, error) {
	b := newBooks()
	for _, kind := range []string{billing.KindPayment, billing.KindCredits} {
		for record, err := range s.table.Records(ctx, kind) {
			if err != nil {
				return b, err
			}
			var fields struct{ Amount, Balance int64 }
			if err := json.Unmarshal(record.Data, &fields); err != nil {
				return b, err
			}
			if kind == billing.KindPayment {
				b.amounts[record.ID] = fields.Amount
			} else {
				b.balances[record.ID] = fields.Balance
			}
		}
	}
	return b, nil
}

const (
	peerFolder  = "bench/peer"
	peerRecords = "peer-records"
)

type peer struct{ queueURL string }

func (*peer) String() string { return "peer" }

func (s *peer) create(ctx context.Context) (resources, error) {
	r := resources{tables: []string{"peer-claims", peerRecords}}
	for _, name := range r.tables {
		_, err := directDB.CreateTable(ctx, &dynamodb.CreateTableInput{
			TableName:            &name,
			BillingMode:          types.BillingModePayPerRequest,
			AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("id"), AttributeType: types.ScalarAttributeTypeS}},
			KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: types.KeyTypeHash}},
		})
		if err != nil {
			return r, err
		}
	}
	var err error
	s.queueURL, err = r.addQueue(ctx, "peer")
	return r, err
}

func (s *peer) serve(address string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command("node", peerFolder+"/peer.js")
	cmd.Env = []string{"PEER_PORT=" + port, "PEER_QUEUE_URL=" + s.queueURL, "PEER_VISIBILITY=30"} // hookonce's default
	return cmd
}

func (*peer) pending(context.Context) (int, error) { return 0, nil }

func (*peer) books(ctx context.Context) (books, error) {
	b := newBooks()
	for pages := dynamodb.NewScanPaginator(directDB, &dynamodb.ScanInput{TableName: aws.String(peerRecords)}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return b, err
		}
		var records []struct {
			ID              string
			Amount, Balance int64
		}
		if err := attributevalue.UnmarshalListOfMaps(page.Items, &records); err != nil {
			return b, err
		}
		for _, r := range records {
			if r.Balance == 0 {
				b.amounts[r.ID] = r.Amount
			} else {
				b.balances[r.ID] = r.Balance
			}
		}
	}
	return b, nil
}
