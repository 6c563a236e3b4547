package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

// stackRig has a stack beside a database without the schema.
type stackRig struct {
	*rig
	stack *awstest.Stack
}

func newStackRig(t *testing.T, url string) stackRig {
	t.Helper()
	stack := awstest.New(t)
	return stackRig{emptyRig(t, url, stack.AWS), stack}
}

// store puts records in the table alone.
func (r stackRig) store(records ...Record) {
	r.tb.Helper()
	for _, next := range records {
		read, err := r.stack.Table.Record(r.tb.Context(), next.Kind, next.ID)
		r.must(err)
		r.must(r.stack.Table.Commit(r.tb.Context(), []table.Write{r.stack.Table.ReplaceRecord(read, read.Next(next.Data, time.Now()))}))
	}
}

func (r stackRig) sync() error { return r.db.Sync(r.tb.Context(), r.stack.Name, nil) }

func (r stackRig) wantDifferences(want string) {
	r.tb.Helper()
	var found []string
	r.must(r.db.Compare(r.tb.Context(), r.stack.Name, func(d Difference) {
		found = append(found, fmt.Sprint(d.ID, " ", d.RecordVersion > 0, " ", d.RowVersion > 0))
	}))
	if slices.Sort(found); strings.Join(found, ", ") != want {
		r.tb.Errorf("the differences are %q, want %s", found, want)
	}
}

func TestSyncCanBeStoppedAndMendsWhatCompareFinds(t *testing.T) {
	r := newStackRig(t, pgtest.New(t))
	for i := range 2*maxPageRecords + 1 {
		r.store(payment(fmt.Sprint("pi_", i), "ann", 1, "granted_at", hoursAhead(-1)))
	}
	r.store(record("ticket", "t_1", object{}), record("ticket", "t_2", object{}))

	ctx, stop := context.WithCancel(t.Context())
	r.wantError(r.db.Sync(ctx, r.stack.Name, func(int) { stop() }), "canceled")
	r.want("SELECT count(*), (SELECT synced FROM hookonce.ledger) FROM hookonce.versions", "100 f")
	r.must(r.sync())
	r.wantDifferences("")
	r.wantBalances("ann 0")
	r.must(r.db.NothingSpent(t.Context()))
	r.wantSpend("ann", 1, "a", "t 200")

	r.store(record("ticket", "t_1", nil), record("ticket", "t_2", object{"seat": 1}), record("ticket", "t_3", object{}))
	r.exec(`DELETE FROM hookonce.payments WHERE id = 'pi_1'; UPDATE hookonce.payments SET data = '{}' WHERE id = 'pi_2';
		UPDATE hookonce.grants SET credits = 9 WHERE id = 'pi_3'`)
	r.put(record("ticket", "stray", object{}))
	r.wantDifferences("pi_1 true false, pi_2 true true, pi_3 true true, stray false true, t_1 true true, t_2 true true, t_3 true false")
	r.must(r.sync())
	r.wantDifferences("stray false true")
	r.wantBalances("ann 200")
	r.want("SELECT count(*) FROM hookonce.facts", "0")
}

func TestSyncCopiesAllButTheRecordThatATriggerRefuses(t *testing.T) {
	r := newStackRig(t, pgtest.New(t))
	r.must(r.sync())
	r.exec("ALTER TABLE hookonce.payments ADD CHECK (id <> 'pi_2')")
	r.store(payment("pi_1", "ann", 1), payment("pi_2", "ann", 10), payment("pi_3", "ann", 100))
	r.wantError(r.sync(), "refused 1 of 3 records; mend the cause and sync again: payment pi_2")
	r.wantBalances("ann 101")
}

func TestAPurchaseOfFormat1IsHistoryUnlessItWasPaidAfterTheSchemaWasMade(t *testing.T) {
	r := newStackRig(t, pgtest.New(t))
	for id, paidAt := range map[string]int64{"pi_before": hoursAhead(-1), "pi_later": hoursAhead(1)} {
		r.store(record("payment", id, object{
			"status": "succeeded", "amount": 2000, "currency": "usd", "announced": true, "paid_at": paidAt,
			"grant": object{"owner": "ann", "purchased": 100, "credits": 100}, "merge": object{},
		}))
	}
	r.must(r.sync())
	r.want("SELECT DISTINCT amount, data ? 'merge' FROM hookonce.payments", "2000 f")
	r.want("SELECT id, credits, waiting FROM hookonce.grants ORDER BY id", "pi_before 100 t, pi_later 100 f")
}
