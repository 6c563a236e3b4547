package dedupe_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

type account struct{ Balance int }

func message(id any) event.Event {
	return event.Event{Source: event.SQS, ID: fmt.Sprint(id), Type: "message", Body: []byte("{}")}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func add(tx *dedupe.Tx, id string, amount int) {
	var a account
	_, _ = tx.Get("account", id, &a)
	tx.Put("account", id, account{a.Balance + amount})
}

func wantBalance(t *testing.T, s *awstest.Stack, id string, want int) {
	t.Helper()
	r, err := s.Table.Record(t.Context(), "account", id)
	if check(t, err); string(r.Data) != fmt.Sprintf(`{"Balance":%d}`, want) {
		t.Errorf("account %s is %s, want %d", id, r.Data, want)
	}
}

func TestWorkRunsAgainIfWhatItOnlyReadChangesOrAppears(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	guard, other := dedupe.New(s.AWS, s.Name), dedupe.New(s.AWS, s.Name)
	runs, committed := 0, 0
	check(t, guard.Apply(t.Context(), message("copy"), func(tx *dedupe.Tx) error {
		var source account
		_, _ = tx.Get("account", "source", &source)
		if runs++; runs <= 2 {
			check(t, other.Apply(t.Context(), message(runs), func(tx *dedupe.Tx) error { add(tx, "source", 5); return nil }))
		}
		tx.Put("account", "copy", source)
		tx.AfterCommit(func() { committed++ })
		return nil
	}))
	if wantBalance(t, s, "copy", 10); runs != 3 || committed != 1 {
		t.Errorf("%d runs, of which %d were told of a commit", runs, committed)
	}
}

func TestOppositeTransfersInTwoProcessesAddUpAndOneEventGetsTheKey(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	guards := []*dedupe.Guard{dedupe.New(s.AWS, s.Name), dedupe.New(s.AWS, s.Name)}
	var firsts atomic.Int32
	var events sync.WaitGroup
	for i := range 40 {
		events.Go(func() {
			from, to, amount := "a", "b", 3
			if i%2 == 0 {
				from, to, amount = "b", "a", 1
			}
			err := dedupe.ErrUnavailable
			for errors.Is(err, dedupe.ErrUnavailable) {
				err = guards[i/20].Apply(t.Context(), message(i), func(tx *dedupe.Tx) error {
					add(tx, from, -amount)
					add(tx, to, amount)
					for range 2 {
						if tx.Once("bonus") {
							tx.AfterCommit(func() { firsts.Add(1) })
						}
					}
					return nil
				})
			}
			check(t, err)
		})
	}
	events.Wait()
	wantBalance(t, s, "a", -40)
	wantBalance(t, s, "b", 40)
	if firsts.Load() != 1 {
		t.Errorf("Once was true %d times", firsts.Load())
	}
}

func TestAVersionRisesOnlyWithAChange(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	for i, want := range []struct{ balance, version int }{{1, 1}, {1, 1}, {2, 2}} {
		check(t, dedupe.New(s.AWS, s.Name).Apply(t.Context(), message(i), func(tx *dedupe.Tx) error {
			tx.Put("account", "a", account{99})
			if version := tx.Put("account", "a", account{want.balance}); int(version) != want.version {
				t.Errorf("event %d got version %d", i, version)
			}
			return nil
		}))
	}
}

func TestAFailedConditionOfYourOwnIsAnErrorOrARerun(t *testing.T) {
	t.Parallel()
	s, own := awstest.New(t), awstest.New(t)
	guard := dedupe.New(s.AWS, s.Name)
	insert := func(key any) types.TransactWriteItem {
		return types.TransactWriteItem{Put: &types.Put{
			TableName: &own.Name, ConditionExpression: new("attribute_not_exists(pk)"),
			Item: map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: fmt.Sprint(key)}},
		}}
	}
	write := func(tx *dedupe.Tx) error { tx.Write(insert(1)); return nil }
	check(t, guard.Apply(t.Context(), message(1), write))
	if err := guard.Apply(t.Context(), message(2), write); err == nil || !strings.Contains(err.Error(), "write to table "+own.Name+" failed") {
		t.Errorf("got %v", err)
	}
	runs := 0
	check(t, guard.Apply(t.Context(), message(2), func(tx *dedupe.Tx) error { runs++; tx.WriteOrRerun(insert(runs)); return nil }))
	if runs != 2 {
		t.Errorf("%d runs", runs)
	}
}

func TestWhatDynamoDBWouldRefuseIsInvalidAndLeavesNoClaim(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	for want, work := range map[string]func(*dedupe.Tx){
		"1 to 1000 bytes": func(tx *dedupe.Tx) { add(tx, "", 1) },
		"of UTF-8":        func(tx *dedupe.Tx) { tx.Once("\xff") },
		"record kind":     func(tx *dedupe.Tx) { tx.Put("a#b", "c", account{}) },
		"struct or a map": func(tx *dedupe.Tx) { tx.Put("a", "b", 1) },
		"can be stored":   func(tx *dedupe.Tx) { tx.Put("a", "b", map[string]string{"": strings.Repeat("x", 400_000)}) },
		"101 items": func(tx *dedupe.Tx) {
			for i := range 99 {
				add(tx, fmt.Sprint(i), 1)
			}
		},
	} {
		err := dedupe.New(s.AWS, s.Name).Apply(t.Context(), message(1), func(tx *dedupe.Tx) error { work(tx); return nil })
		if !errors.Is(err, dedupe.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestAClaimInANewerFormatIsRetriedAndNotOverwritten(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	check(t, s.Table.Commit(t.Context(), []types.TransactWriteItem{{Put: &types.Put{TableName: &s.Name, Item: map[string]types.AttributeValue{
		"pk": &types.AttributeValueMemberS{Value: "claim#sqs:1"}, "v": &types.AttributeValueMemberN{Value: "2"},
	}}}}))
	err := dedupe.New(s.AWS, s.Name).Apply(t.Context(), message(1), func(*dedupe.Tx) error { return nil })
	if !errors.Is(err, dedupe.ErrUnavailable) || !strings.Contains(err.Error(), "upgrade hookonce") {
		t.Errorf("got %v", err)
	}
}

func TestAThrottledItemFailsOnlyItsOwnReader(t *testing.T) {
	t.Parallel()
	s := awstest.New(t)
	guard := dedupe.New(s.AWS, s.Name)
	const hot = `{"pk":{"S":"claim#sqs:0"}}`
	s.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op == "BatchGetItem" && strings.Contains(string(c.Body), hot) {
			return awstest.JSON(200, json.RawMessage(fmt.Sprintf(`{"UnprocessedKeys":{%q:{"Keys":[%s]}}}`, s.Name, hot)))
		}
		return c.Forward()
	})
	var events sync.WaitGroup
	for i := range 20 {
		events.Go(func() {
			if err := guard.Apply(t.Context(), message(i), func(*dedupe.Tx) error { return nil }); errors.Is(err, dedupe.ErrUnavailable) != (i == 0) {
				t.Errorf("event %d got %v", i, err)
			}
		})
	}
	events.Wait()
}
