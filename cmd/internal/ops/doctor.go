package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/smithy-go"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Result string `json:"result"`
	// Detail says what was found, and for a warning or a failure how to mend it.
	Detail string `json:"detail"`
}

// The results of a check.
const (
	OK   = "ok"
	Warn = "warn"
	Fail = "fail"
)

// Found is a failure if err is not nil, and otherwise says that all is fine.
func Found(check string, err error, fine string) Finding {
	if err == nil {
		return Finding{check, OK, fine}
	}
	if denial, ok := errors.AsType[smithy.APIError](err); ok && strings.Contains(denial.ErrorCode(), "AccessDenied") {
		return Finding{check, Fail, err.Error() + "; allow that action to these credentials"}
	}
	return Finding{check, Fail, err.Error()}
}

// Examine checks the table, the queues, and what these credentials may do with the table. It changes nothing.
func (s *Stack) Examine(ctx context.Context) []Finding {
	missing := s.table.Check(ctx)
	findings := []Finding{Found("table", missing, s.Name+" has both indexes")}
	if missing == nil {
		findings = append(findings,
			Found("expiry", s.checkExpiry(ctx), "payloads and closed effects are deleted after 30 days"),
			Found("table reads", s.checkReads(ctx), "BatchGetItem and Query are allowed"),
			Found("table writes", s.checkWrites(ctx), "PutItem and transactions are allowed"))
	}
	for _, kind := range queue.Kinds {
		findings = append(findings,
			Found(string(kind)+" queue", checkQueue(ctx, s.queues.Open, kind, kind.DeadName(s.Name)), kind.Name(s.Name)+" takes 1 MiB for 14 days, and dead-letters"),
			Found(string(kind)+" dead letters", checkQueue(ctx, s.queues.OpenDead, kind, ""), kind.DeadName(s.Name)+" takes 1 MiB for 14 days"))
	}
	return findings
}

const setUp = "run `hookonce setup`, or `terraform apply` if Terraform made it"

func (s *Stack) checkExpiry(ctx context.Context) error {
	on, err := s.table.Expires(ctx)
	if err == nil && !on {
		return errors.New("the table's TTL is off, so payloads are kept for ever: " + setUp)
	}
	return err
}

func (s *Stack) checkReads(ctx context.Context) error {
	_, getErr := s.table.Effect(ctx, table.NewToken())
	_, _, listErr := Take(s.table.Records(ctx, table.NewToken()), 1)
	_, _, targetErr := Take(s.table.EffectsTo(ctx, table.NewToken()), 1)
	return cmp.Or(getErr, listErr, targetErr)
}

// checkWrites sends writes whose condition cannot hold. DynamoDB looks at permissions before conditions.
func (s *Stack) checkWrites(ctx context.Context) error {
	effect := table.Effect{ID: table.NewToken(), Token: table.NewToken(), State: table.Dismissed, Body: []byte("-")}
	if err := s.table.Swap(ctx, table.NewToken(), effect); !errors.Is(err, table.ErrChanged) {
		return cmp.Or(err, errUnconditional)
	}
	absent := func() table.Record { return table.Record{Kind: "doctor", ID: table.NewToken(), Version: 1} }
	err := s.table.Commit(ctx, []table.Write{s.table.PutRecord(absent(), []byte("{}")), s.table.CheckRecord(absent())})
	if _, canceled := errors.AsType[*table.CanceledError](err); !canceled {
		return cmp.Or(err, errUnconditional)
	}
	return nil
}

var errUnconditional = errors.New("this DynamoDB ignores the conditions of writes, so it cannot stop a duplicate: use another endpoint")

// checkQueue also wants the queue to dead-letter to the one named, if one is.
func checkQueue(ctx context.Context, open opener, kind queue.Kind, deadName string) error {
	q, err := open(ctx, kind)
	if err != nil {
		return err
	}
	attributes, err := q.Attributes(ctx)
	if err != nil {
		return err
	}
	const day = 24 * 60 * 60
	size, _ := strconv.Atoi(attributes["MaximumMessageSize"])
	seconds, _ := strconv.Atoi(attributes["MessageRetentionPeriod"])
	switch deadARN := gjson.Get(attributes["RedrivePolicy"], "deadLetterTargetArn").Str; {
	case size < queue.MaxEvent:
		return fmt.Errorf("%s takes only %d bytes, so it would refuse a large event: %s", q.Name, size, setUp)
	case seconds < 14*day:
		return fmt.Errorf("%s drops a message after %.1f days, not 14: %s", q.Name, float64(seconds)/day, setUp)
	case deadName != "" && !strings.HasSuffix(deadARN, ":"+deadName):
		return fmt.Errorf("%s does not dead-letter to %s, so a message could expire unseen: %s", q.Name, deadName, setUp)
	default:
		return nil
	}
}
