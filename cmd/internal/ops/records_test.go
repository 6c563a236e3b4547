package ops_test

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"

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
