package workertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hookonce/hookonce/event"
)

// maxOrdered gives 720 orders.
const maxOrdered = 6

// EveryOrder plays up to six events in every order, each time on a stack that holds only what the test
// has seeded through DynamoDB and Setup, and fails the test
// if two orders give different results. It names both orders and what differs.
//
// It compares the records, the items in your tables, the recipients of the emails, and how many
// tasks and facts there are of each type. Name in perChange the fact types that are emitted for each change,
// whose number rightly depends on the order. Afterwards the stack holds the result of the last order.
func (s *Stack) EveryOrder(events []event.Event, perChange ...string) {
	s.tb.Helper()
	if len(events) > maxOrdered {
		s.tb.Fatalf("EveryOrder takes at most %d events, not %d", maxOrdered, len(events))
	}
	var (
		first     map[string]string
		firstName string
	)
	for order := range permutations(len(events)) {
		s.reset()
		var steps []string
		for _, i := range order {
			steps = append(steps, fmt.Sprintf("%d %s", i+1, events[i].Type))
		}
		name := strings.Join(steps, ", ")
		for _, i := range order {
			if err := s.Try(events[i]); err != nil {
				s.tb.Fatalf("in the order [%s], event %d fails: %v", name, i+1, err)
			}
		}
		result := s.result(perChange)
		if first == nil {
			first, firstName = result, name
		} else if !maps.Equal(first, result) {
			s.tb.Fatalf("the result depends on the order\nA: %s\nB: %s\n%s", firstName, name, differences(first, result))
		}
	}
}

// result describes the stack's state as named values.
func (s *Stack) result(perChange []string) map[string]string {
	s.tb.Helper()
	result, counts := map[string]string{}, map[string]int{}
	for _, r := range s.run.Load().records {
		result["record "+r.Kind+" "+r.ID] = string(r.Data)
		if r.Data == nil {
			delete(result, "record "+r.Kind+" "+r.ID)
		}
	}
	for name, keys := range s.tables {
		for _, item := range s.Items(name) {
			var id []any
			for _, key := range keys {
				id = append(id, item[key])
			}
			result[fmt.Sprint("table ", name, ", item ", id)] = string(must(json.Marshal(item)))
		}
	}
	for _, email := range s.Emails() {
		counts["emails to "+email.To]++
	}
	for _, fact := range s.Facts() {
		if !slices.Contains(perChange, fact.Type) {
			counts["facts "+fact.Type]++
		}
	}
	for _, effect := range s.run.Load().effects {
		if name := strings.TrimPrefix(effect.Address, event.Task+":"); effect.IsTask() && !slices.Contains(s.run.Load().readOnly, name) {
			counts["tasks "+name]++
		}
	}
	for label, n := range counts {
		result[label] = strconv.Itoa(n)
	}
	return result
}

func differences(a, b map[string]string) string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	var report strings.Builder
	for _, label := range slices.Sorted(maps.Keys(both)) {
		if a[label] != b[label] {
			fmt.Fprintf(&report, "%s\n  A: %s\n  B: %s\n", label, cmp.Or(a[label], "none"), cmp.Or(b[label], "none"))
		}
	}
	return report.String()
}

// permutations yields every order of 0 to n-1, the given one first.
func permutations(n int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		if n == 0 {
			yield(nil)
			return
		}
		for shorter := range permutations(n - 1) {
			for at := n - 1; at >= 0; at-- {
				if !yield(slices.Insert(slices.Clone(shorter), at, n-1)) {
					return
				}
			}
		}
	}
}
