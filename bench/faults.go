package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

// The share of calls, in percent, that meet each kind of fault.
const (
	failedPercent  = 2
	lostPercent    = 3
	refusedPercent = 6
)

// faults decides what befalls each call. Its sequence is seeded, but which call draws which fault depends on timing.
type faults struct {
	mu       sync.Mutex
	random   *rand.Rand
	injected int
}

// draw returns a number below 100 that picks the fault, and one that picks its details.
func (f *faults) draw() (kind, detail int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if kind = f.random.IntN(100); kind < failedPercent+lostPercent+refusedPercent {
		f.injected++
	}
	return kind, f.random.Int()
}

func (f *faults) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.injected
}

// inject answers c through forward, or with a fault. A nil faults injects none.
func (f *faults) inject(c call, forward func(call) reply) reply {
	if f == nil {
		return forward(c)
	}
	switch kind, detail := f.draw(); {
	case kind < failedPercent:
		return awstest.Error(http.StatusInternalServerError, "InternalServerError")
	case kind < failedPercent+lostPercent:
		forward(c)
		return awstest.Lost
	case kind < failedPercent+lostPercent+refusedPercent:
		return refuse(c, detail, forward)
	default:
		return forward(c)
	}
}

// refuse turns down all or part of a call, in the way that AWS has for its operation.
func refuse(c call, detail int, forward func(call) reply) reply {
	switch {
	case c.Op == "TransactWriteItems":
		return cancelTransaction(c, detail)
	case c.Op == "BatchGetItem", c.Op == "BatchWriteItem":
		return leaveOne(c, detail, forward)
	case strings.HasSuffix(c.Op, "Batch"):
		return failEntry(c, detail, forward)
	case c.Service == "sqs":
		return awstest.Error(http.StatusBadRequest, "RequestThrottled")
	default:
		return awstest.Error(http.StatusBadRequest, "ThrottlingException")
	}
}

func cancelTransaction(c call, detail int) reply {
	reasons := slices.Repeat([]string{"None"}, int(gjson.GetBytes(c.Body, "TransactItems.#").Int()))
	reasons[detail/2%len(reasons)] = []string{"TransactionConflict", "ThrottlingError"}[detail%2]
	return awstest.Canceled(reasons...)
}

// leaveOne reports one entry of a DynamoDB batch as unprocessed. DynamoDB throws instead when it has processed none.
func leaveOne(c call, detail int, forward func(call) reply) reply {
	path, layout, field := "RequestItems.*", `{%q:%s}`, "UnprocessedItems"
	if c.Op == "BatchGetItem" {
		path, layout, field = "RequestItems.*.Keys", `{%q:{"ConsistentRead":true,"Keys":%s}}`, "UnprocessedKeys"
	}
	left, rest := takeOne(gjson.GetBytes(c.Body, path), detail)
	if rest == "[]" {
		return awstest.Error(http.StatusBadRequest, "ThrottlingException")
	}
	table := gjson.GetBytes(c.Body, "RequestItems.@keys.0").Str
	c.Body = withField(c.Body, "RequestItems", fmt.Sprintf(layout, table, rest))
	r := forward(c)
	r.Body = withField(r.Body, field, fmt.Sprintf(layout, table, "["+left.Raw+"]"))
	return r
}

// failEntry fails one entry of an SQS batch inside a successful reply.
func failEntry(c call, detail int, forward func(call) reply) reply {
	entry, rest := takeOne(gjson.GetBytes(c.Body, "Entries"), detail)
	r := reply{Status: http.StatusOK, Body: []byte(`{"Successful":[]}`)}
	if rest != "[]" {
		c.Body = withField(c.Body, "Entries", rest)
		r = forward(c)
	}
	failed := []string{fmt.Sprintf(`{"Id":%s,"Code":"InternalError","SenderFault":false}`, entry.Get("Id").Raw)}
	for _, other := range gjson.GetBytes(r.Body, "Failed").Array() {
		failed = append(failed, other.Raw)
	}
	r.Body = withField(r.Body, "Failed", "["+strings.Join(failed, ",")+"]")
	return r
}

// takeOne splits a JSON array into one element and an array of the others.
func takeOne(array gjson.Result, which int) (taken gjson.Result, rest string) {
	elements := array.Array()
	var others []string
	for i, element := range elements {
		if i == which%len(elements) {
			taken = element
		} else {
			others = append(others, element.Raw)
		}
	}
	return taken, "[" + strings.Join(others, ",") + "]"
}
