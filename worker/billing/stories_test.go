package billing

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/workertest"
)

// Each folder of HOOKONCE_STORIES has events, what must be true after them in expect.txt, and perhaps what Stripe's
// API lists in stripe.json.
func TestTheReportedStoriesEndRightInEveryOrder(t *testing.T) {
	t.Parallel()
	root := os.Getenv("HOOKONCE_STORIES")
	if root == "" {
		t.Skip("HOOKONCE_STORIES is not set")
	}
	expectations, _ := filepath.Glob(filepath.Join(root, "*", "expect.txt"))
	if len(expectations) == 0 {
		t.Fatalf("%s has no stories", root)
	}
	for _, expect := range expectations {
		folder := filepath.Dir(expect)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			events, expected := readEvents(t, folder), string(readFile(t, expect))
			check := func(t *testing.T, b *books) { checkExpected(t, b, expected) }
			account, cfg := stripetest.New(t), worker.Config{Owner: clientReference}
			if account.Load(filepath.Join(folder, "stripe.json")) == nil {
				cfg.Stripe = account.Client()
			}
			mail := mailerWith(t, nil)
			setUp := func(b *books) {
				if b.owner, b.mail = clientReference, mail; cfg.Stripe != nil {
					b.ask(account)
				}
			}
			inManyOrders(t, setUp, events, check)

			stack := workertest.NewWith(t, cfg, Register)
			stack.Deliver(parsed(t, events...)...)
			stack.Advance(10 * time.Minute)
			check(t, booksOf(t, stack))
		})
	}
}

// inManyOrders tries every order of up to five events, and a seeded sample of the orders of more.
func inManyOrders(t *testing.T, setUp func(*books), events []fields, check func(*testing.T, *books)) {
	t.Helper()
	if len(events) <= 5 {
		inEveryOrderWith(t, setUp, events, check)
		return
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range *histories {
		b, order := newBooks(t), slices.Clone(events)
		setUp(b)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, e := range order {
			if b.deliver(e); random.IntN(2) == 0 {
				b.answer()
			}
		}
		if check(t, b.apply(order...)); t.Failed() {
			t.Fatalf("in the order %v", typesOf(order))
		}
	}
}

func readEvents(t *testing.T, folder string) (events []fields) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(folder, "[0-9]*.json"))
	for _, path := range paths {
		var e fields
		if err := json.Unmarshal(readFile(t, path), &e); err != nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	return events
}

func checkExpected(t *testing.T, b *books, expected string) {
	t.Helper()
	for line := range strings.Lines(expected) {
		claim, want, isClaim := strings.Cut(strings.TrimSpace(line), " = ")
		if !isClaim || strings.HasPrefix(claim, "#") {
			continue
		}
		words := strings.Fields(claim)
		emails := slices.DeleteFunc(slices.Clone(b.emails), func(e worker.Email) bool { return e.To != words[1] })
		var got any
		switch words[0] {
		case "emails":
			got = len(emails)
		case "mentions":
			got = slices.ContainsFunc(emails, func(e worker.Email) bool { return strings.Contains(e.Text, words[2]) })
		case "facts":
			got = strings.Count(b.told("billing:"+words[1], "id"), words[2])
		default:
			got = gjson.Get(b.records[words[0]+"/"+words[1]], words[2]).Raw
		}
		equal(t, claim, fmt.Sprint(got), want)
	}
}
