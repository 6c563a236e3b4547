package workertest

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/worker"
)

// Record reads a record into a value, and reports whether it exists.
func (s *Stack) Record(kind, id string, into any) bool {
	s.tb.Helper()
	r, err := s.run.Load().table.Record(s.tb.Context(), kind, id)
	s.check(err)
	if r.Version > 0 {
		s.check(json.Unmarshal(r.Data, into))
	}
	return r.Version > 0
}

// Records returns all records of a kind, by ID.
func (s *Stack) Records(kind string) map[string]json.RawMessage {
	records := map[string]json.RawMessage{}
	for _, r := range s.run.Load().records {
		if r.Kind == kind {
			if records[r.ID] = r.Data; r.Data == nil {
				delete(records, r.ID)
			}
		}
	}
	return records
}

// Items returns the items of a table of your own, in no order. Numbers are float64.
func (s *Stack) Items(tableName string) (items []map[string]any) {
	s.tb.Helper()
	out, err := s.DynamoDB.Scan(s.tb.Context(), &dynamodb.ScanInput{TableName: &tableName})
	s.check(err)
	s.check(attributevalue.UnmarshalListOfMaps(out.Items, &items))
	return items
}

// Emails returns the committed emails, in order.
func (s *Stack) Emails() []worker.Email {
	s.tb.Helper()
	return committed[worker.Email](s, func(e table.Effect) bool { return e.Lane == table.MailLane })
}

// Fact is a committed fact as a route would receive it.
type Fact struct {
	Type string
	// Event is the key of the event that it followed from.
	Event   string
	Version int64
	Data    json.RawMessage
}

// Facts returns the committed facts, in order: all of them, or those of the given types.
func (s *Stack) Facts(types ...string) []Fact {
	s.tb.Helper()
	return committed[Fact](s, func(e table.Effect) bool {
		source, _, _ := strings.Cut(e.Type, ":")
		return e.Address == factRoute && !strings.HasPrefix(e.Event, source+":") && (len(types) == 0 || slices.Contains(types, e.Type))
	})
}

func committed[T any](s *Stack, wanted func(table.Effect) bool) (bodies []T) {
	s.tb.Helper()
	r := s.run.Load()
	for _, effect := range r.effects {
		if wanted(effect) {
			body, err := r.table.Body(s.tb.Context(), effect)
			s.check(err)
			var decoded T
			s.check(json.Unmarshal(body, &decoded))
			bodies = append(bodies, decoded)
		}
	}
	return bodies
}
