package dedupe_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/dedupe"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

type account struct{ Balance int }

func message(id any) event.Event {
	return event.Event{Source: event.SQS, ID: fmt.Sprint(id), Type: "message", Time: time.Now(), Body: []byte("{}")}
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

func TestAVersionRisesOnlyWithAChangeAndPastADeletionOrARebuiltTable(t *testing.T) {
	t.Parallel()
	s, events := awstest.New(t), 0
	version := func(s *awstest.Stack, change func(*dedupe.Tx) int64) (v int64) {
		events++
		check(t, dedupe.New(s.AWS, s.Name).Apply(t.Context(), message(events), func(tx *dedupe.Tx) error { v = change(tx); return nil }))
		return v
	}
	put := func(balance int) func(*dedupe.Tx) int64 {
		return func(tx *dedupe.Tx) int64 {
			tx.Put("account", "a", account{99})
			return tx.Put("account", "a", account{balance})
		}
	}
	first, same, second := version(s, put(1)), version(s, put(1)), version(s, put(2))
	time.Sleep(5 * time.Millisecond)
	if rebuilt := version(awstest.New(t), put(1)); same != first || second <= first || rebuilt <= second {
		t.Errorf("the versions are %d, %d, %d, and %d in a new table", first, same, second, rebuilt)
	}

	// Another process, whose clock is a day ahead, wrote the record last.
	read, err := s.Table.Record(t.Context(), "account", "a")
	check(t, err)
	ahead := read.Next([]byte("{}"), time.Now().Add(24*time.Hour))
	check(t, s.Table.Commit(t.Context(), []types.TransactWriteItem{s.Table.ReplaceRecord(read, ahead)}))
	deleted := version(s, func(tx *dedupe.Tx) int64 { return tx.Delete("account", "a") })
	for r := range s.Table.Records(t.Context(), "account") {
		t.Errorf("the deleted record is listed as %+v", r)
	}
	again := version(s, func(tx *dedupe.Tx) int64 {
		if found, _ := tx.Get("account", "a", &account{}); found {
			t.Error("the deleted record is found")
		}
		return put(1)(tx)
	})
	if deleted <= ahead.Version || again <= deleted {
		t.Errorf("the versions are %d, %d and %d", ahead.Version, deleted, again)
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
	if err := guard.Apply(t.Context(), message(2), write); err == nil || !strings.Contains(err.Error(), `item pk="1" of table `+own.Name+" failed") {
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
		"pk": &types.AttributeValueMemberS{Value: "claim#sqs:1"}, "v": &types.AttributeValueMemberN{Value: "3"},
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
