package ops_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

func TestARecordHasOneIDAndEveryDigit(t *testing.T) {
	for data, want := range map[string]string{
		`{}`: `{"id":"a"}`,
		`{"n":18446744073709551615,"id":7,"m":{"id":1.10}}`: `{"id":"a","n":18446744073709551615,"m":{"id":1.10}}`,
	} {
		if got, err := json.Marshal(ops.Record{ID: "a", Data: []byte(data)}); err != nil || string(got) != want {
			t.Errorf("%s gives %s, %v", data, got, err)
		}
	}
}

func TestManyRecordsShareReadsAndKeepTheirOrder(t *testing.T) {
	f := newFixture(t)
	var ids []string
	for i := range 250 {
		ids = append(ids, fmt.Sprint(i))
	}
	f.check(f.Table.Commit(t.Context(), []table.Write{f.Table.PutRecord(table.Record{Kind: "order", ID: "120"}, []byte("{}"))}))
	var calls atomic.Int32
	f.Intercept(func(c awstest.Call) awstest.Reply {
		calls.Add(1)
		return c.Forward()
	})
	records := all(t, f.ops.GetRecords(t.Context(), "order", ids))
	for i, id := range ids {
		if records[i].ID != id || (records[i].Version > 0) != (id == "120") {
			t.Fatalf("record %s is %+v", id, records[i])
		}
	}
	if int(calls.Load()) > len(ids)/2 {
		t.Errorf("%d records took %d calls", len(ids), calls.Load())
	}
}

func TestRecordsAreListedNewestFirstAndKeepTheirPlace(t *testing.T) {
	f := newFixture(t)
	put := func(read table.Record, at time.Time) table.Record {
		next := read.Next([]byte("{}"), at)
		f.check(f.Table.Commit(t.Context(), []table.Write{f.Table.ReplaceRecord(read, next)}))
		return next
	}
	for i, id := range []string{"m", "z", "a"} {
		created := put(table.Record{Kind: "order", ID: id}, time.Now().Add(time.Duration(i-3)*time.Hour))
		put(created, time.Now()) // as a worker does that has the record from its last commit
	}
	// A record of format 1 has a version and no time of creation.
	for _, id := range []string{"old_1", "old_2"} {
		_, err := dynamodb.NewFromConfig(f.AWS).PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &f.Name, Item: map[string]types.AttributeValue{
			"pk": &types.AttributeValueMemberS{Value: "record#order#" + id}, "data": &types.AttributeValueMemberS{Value: "{}"},
			"lk": &types.AttributeValueMemberS{Value: "record#order#0"}, "ls": &types.AttributeValueMemberS{Value: id},
			"v": &types.AttributeValueMemberN{Value: "1"}, "version": &types.AttributeValueMemberN{Value: "1"},
		}})
		f.check(err)
	}
	for _, r := range all(t, f.ops.GetRecords(t.Context(), "order", []string{"m", "old_1"})) {
		put(table.Record(r), time.Now())
	}

	var ids []string
	for filter := (ops.RecordFilter{Kind: "order"}); len(ids) < 10; {
		page, more, err := ops.Take(f.ops.Records(t.Context(), filter), 1)
		f.check(err)
		if ids = append(ids, page[0].ID); !more {
			break
		}
		filter.Page.After = ops.ParsePosition(page[0].Position().String())
	}
	if !slices.Equal(ids, []string{"a", "z", "m", "old_2", "old_1"}) {
		t.Errorf("the pages have %q", ids)
	}
	period := ops.RecordFilter{Kind: "order", Since: time.Now().Add(-150 * time.Minute), Until: time.Now().Add(-90 * time.Minute)}
	if got := all(t, f.ops.Records(t.Context(), period)); len(got) != 1 || got[0].ID != "z" {
		t.Errorf("the period has %+v", got)
	}
}
