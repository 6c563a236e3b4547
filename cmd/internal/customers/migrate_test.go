package customers_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/customers"
	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/worker/outbox"
)

// oldShop has the table that 0.1 left, padded to two pages, and no worker.
func oldShop(t *testing.T, withPayloads bool) *shop {
	t.Helper()
	stack := awstest.New(t)
	file := must(os.Open("../../../compat/testdata/v0.1.json.gz"))
	defer file.Close()
	var recording struct{ Items []json.RawMessage }
	if err := json.NewDecoder(must(gzip.NewReader(file))).Decode(&recording); err != nil {
		t.Fatal(err)
	}
	for i := range 300 {
		recording.Items = append(recording.Items, fmt.Appendf(nil, `{"pk":{"S":"once#%d"},"v":{"N":"1"}}`, i))
	}
	db := dynamodb.NewFromConfig(local.AWS())
	for _, text := range recording.Items {
		item := must(attributevalue.UnmarshalMapJSON(text))
		if delete(item, "expires"); withPayloads || !strings.HasPrefix(gjson.GetBytes(text, "pk.S").Str, "payload#") {
			must(db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &stack.Name, Item: item}))
		}
	}
	return &shop{Stack: stack, Directory: customers.New(stack.AWS, stack.Name), t: t, ops: ops.New(local.AWS(), stack.Name)}
}

func TestAMigrationThatWasStoppedGoesOnAndFindsWhat01Stored(t *testing.T) {
	t.Parallel()
	s := oldShop(t, true)
	const name = "refund-forward-3"
	senders := must(outbox.Senders(local.AWS(), outbox.Config{}))
	routes := must(delivery.Adapt(senders).ParseRoutes("*=http://shop:hunter2@127.0.0.1:18461/orders?token=hush"))

	ctx, stop := context.WithCancel(t.Context())
	first, err := s.Migrate(ctx, customers.Migration{Routes: routes, Progress: func(int) { stop() }})
	if forgetErr := s.forget(name + "@example.com"); err == nil || !errors.Is(forgetErr, customers.ErrUnmigrated) {
		t.Fatalf("the stopped migration gave %v, and forget then gave %v", err, forgetErr)
	}
	var progress []int
	must(s.Migrate(t.Context(), customers.Migration{Routes: routes, Progress: func(items int) { progress = append(progress, items) }}))
	if progress[0] <= first.Items {
		t.Errorf("after %d items, it went on with %v", first.Items, progress)
	}

	p := s.show(name + "@example.com")
	if len(p.Purchases) != 1 || len(p.Purchases[0].Events) != 3 || p.Purchases[0].Email != "sent" || p.Unmigrated {
		t.Errorf("it finds %+v", p)
	}
	if got := summary(s.show("pi_failed")); !strings.HasPrefix(got, "pi_failed not booked") {
		t.Errorf("the failed event gives %q", got)
	}
	if left := traces(t, s.Name, "hunter2"); len(left) > 0 {
		t.Errorf("the route's password is still in %v", left)
	}
	if err := s.forget(p.Customers[0]); err != nil || len(traces(t, s.Name, name)) > 0 {
		t.Errorf("the name is still in %v: %v", traces(t, s.Name, name), err)
	}
}

func TestRecordsAndEffectsThatOutlivedTheirPayloadsAreFound(t *testing.T) {
	t.Parallel()
	s := oldShop(t, false)
	if p := s.show("dead-order@example.com"); !p.Unmigrated {
		t.Errorf("it does not say that it may miss things: %+v", p)
	}
	if result := must(s.Migrate(t.Context(), customers.Migration{Progress: func(int) {}})); result.Unscrubbed == 0 {
		t.Error("without the routes, it does not say that passwords remain")
	}

	if plan := must(s.PlanForget(t.Context(), "dead-order@example.com")); plan.Records != 1 || len(plan.Obstacles) != 2 {
		t.Errorf("it finds %d records, and %q in the way", plan.Records, plan.Obstacles)
	}
	const name = "renewal-forward-5"
	if err := s.forget(s.show(name + "@example.com").Customers[0]); err != nil || len(traces(t, s.Name, name)) > 0 {
		t.Errorf("the name is still in %v: %v", traces(t, s.Name, name), err)
	}
}

func TestALargeTableNeedsAMigrationOnlyIf01WroteToIt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.deliver(payment("pi_1", "cus_j", "jane"))
	put := func(text string) {
		item := must(attributevalue.UnmarshalMapJSON([]byte(text)))
		must(dynamodb.NewFromConfig(local.AWS()).PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &s.Name, Item: item}))
	}
	for i := range 600 {
		put(fmt.Sprintf(`{"pk":{"S":"once#%d"},"v":{"N":"2"}}`, i))
	}
	if _, err := s.PlanForget(t.Context(), "cus_j"); err != nil {
		t.Fatalf("a table that only 0.2 wrote to gives %v", err)
	}

	// This record of 0.1 has been changed since, so no sample of the table can show its format.
	put(`{"pk":{"S":"record#payment#pi_old"},"v":{"N":"2"},"version":{"N":"2"},"data":{"S":"{}"},"lk":{"S":"record#payment#0"},"ls":{"S":"pi_old"}}`)
	if _, err := s.PlanForget(t.Context(), "cus_j"); !errors.Is(err, customers.ErrUnmigrated) {
		t.Errorf("a table with a record of 0.1 gives %v", err)
	}
}
