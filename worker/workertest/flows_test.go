package workertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

func flow(m *worker.Mux) {
	m.Emits("shop:told")
	m.Task("ship", func(context.Context, worker.Task) (any, error) { return nil, errors.New("no warehouse here") })
	m.Handle("sqs:*", func(_ context.Context, _ event.Event, tx *worker.Tx) error {
		tx.Start("ship", 1)
		tx.After(48*time.Hour, "late", 2)
		return nil
	})
	for _, pattern := range []string{"task:*", "timer:late"} {
		m.Handle(pattern, func(_ context.Context, e event.Event, tx *worker.Tx) error {
			tx.Emit(worker.Fact{Type: "shop:told", Data: e.Type})
			return nil
		})
	}
}

func told(stack *workertest.Stack) (all string) {
	for _, fact := range stack.Facts() {
		all += string(fact.Data)
	}
	return all
}

func TestATaskRunsTwiceUnderOneKeyAndATimerWaitsForTheClock(t *testing.T) {
	t.Parallel()
	stack := workertest.New(t, flow)
	var keys []string
	stack.StandIn("ship", func(_ context.Context, task worker.Task) (any, error) { keys = append(keys, task.Key); return nil, nil })
	stack.Deliver(workertest.SQS(""))
	stack.Advance(47 * time.Hour)
	if len(keys) != 2 || keys[0] != keys[1] || told(stack) != `"ship.done"` {
		t.Errorf("the keys are %q, and the outcomes %s", keys, told(stack))
	}
	if stack.Advance(time.Hour); told(stack) != `"ship.done""late"` {
		t.Errorf("the outcomes are %s", told(stack))
	}
}

func TestATaskThatKeepsFailingIsGivenUpAfter23Hours(t *testing.T) {
	t.Parallel()
	stack := workertest.New(t, flow)
	stack.Deliver(workertest.SQS(""))
	if stack.Advance(22 * time.Hour); told(stack) != "" {
		t.Errorf("the outcomes are %s", told(stack))
	}
	if stack.Advance(30 * time.Hour); told(stack) != `"ship.failed""late"` {
		t.Errorf("the outcomes are %s", told(stack))
	}
}

func TestEachOrderStartsWithWhatTheTestHasSeeded(t *testing.T) {
	t.Parallel()
	key := map[string]types.AttributeValue{"id": &types.AttributeValueMemberN{Value: "7"}}
	stack := workertest.New(t, func(m *worker.Mux) {
		db := dynamodb.NewFromConfig(m.AWS())
		m.Handle("sns:*", func(ctx context.Context, _ event.Event, tx *worker.Tx) error {
			batch, batchErr := db.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
				RequestItems: map[string]types.KeysAndAttributes{"stock": {Keys: []map[string]types.AttributeValue{key}}},
			})
			together, err := db.TransactGetItems(ctx, &dynamodb.TransactGetItemsInput{
				TransactItems: []types.TransactGetItem{{Get: &types.Get{TableName: new("stock"), Key: key}}},
			})
			if err = errors.Join(batchErr, err); err != nil {
				return err
			}
			if first, _ := tx.Get("first", "1", &seats{}); !first || len(batch.Responses["stock"]) != 1 || together.Responses[0].Item == nil {
				return errors.New("the seeds are gone")
			}
			return nil
		})
		m.Handle("sqs:*", func(_ context.Context, _ event.Event, tx *worker.Tx) error { tx.Put("first", "1", seats{}); return nil })
	})
	stack.CreateTable("stock", "id:N")
	if _, err := stack.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: new("stock"), Item: key}); err != nil {
		t.Fatal(err)
	}
	setups := 0
	stack.Setup(func() { setups++; stack.Deliver(workertest.SQS("")) })
	stack.EveryOrder([]event.Event{workertest.SNS("a", ""), workertest.SNS("b", "")})
	if setups != 3 || fmt.Sprint(stack.Items("stock")) != "[map[id:7]]" {
		t.Errorf("%d set-ups, and the items %v", setups, stack.Items("stock"))
	}
}
