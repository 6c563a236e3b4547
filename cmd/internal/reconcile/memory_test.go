package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/stripeapi"
	"github.com/hookonce/hookonce/worker/billing"
)

const (
	benchmarkPayments = 100_000
	memoryLimitMiB    = 100
)

// BenchmarkMemory reconciles in a child process, whose peak holds nothing of the two stand-ins. It needs Linux.
// Each payment has two events and a customer of its own. The empty table is the worst case, a whole backfill.
func BenchmarkMemory(b *testing.B) {
	account := newLargeAccount(b)
	for _, c := range []struct {
		name        string
		booked      bool
		differences int
	}{{"backfill", false, 3 * benchmarkPayments}, {"agrees", true, 0}} {
		b.Run(c.name, func(b *testing.B) {
			books := newBooks(b, time.Time{})
			if c.booked {
				account.book(b, books)
			}
			var got measurement
			for b.Loop() {
				child := exec.CommandContext(b.Context(), os.Args[0])
				child.Env, child.Stderr = append(books.Env(), "RECONCILE_MEASURED="+account.url), os.Stderr
				out, err := child.Output()
				must(b, err)
				must(b, json.Unmarshal(out, &got))
			}
			if got.Checked[charges] != benchmarkPayments || got.Differences != c.differences || got.PeakMiB >= memoryLimitMiB {
				b.Errorf("%+v, want %d payments and %d differences in under %d MiB", got, benchmarkPayments, c.differences, memoryLimitMiB)
			}
			b.ReportMetric(got.PeakMiB, "peak-MiB")
			b.ReportMetric(float64(got.Requests), "requests")
		})
	}
}

type measurement struct {
	Summary
	PeakMiB float64
}

func TestMain(m *testing.M) {
	if base := os.Getenv("RECONCILE_MEASURED"); base != "" {
		measure(base)
		return
	}
	m.Run()
}

// measure is the child. It reads its peak from /proc, since getrusage's would start at that of the parent.
func measure(base string) {
	ctx := context.Background()
	stripe := orPanic(stripeapi.New(stripeapi.Config{Key: "rk_test_1", TestMode: true, BaseURL: base, Rate: 1e5}))
	summary := orPanic(Run(ctx, Config{
		Scope: Scope{Stripe: stripe, Now: now.Add(time.Hour)}, AWS: orPanic(config.LoadDefaultConfig(ctx)), Name: os.Getenv("HOOKONCE_NAME"),
		StartAt: cutover, Repair: true, DryRun: true, Report: func(Difference) {},
	}))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(orPanic(os.ReadFile("/proc/self/status")))
	fmt.Printf("%s", orPanic(json.Marshal(measurement{summary, float64(orPanic(strconv.Atoi(string(peak[1])))) / 1024})))
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// largeAccount numbers copies of one sample payment as it serves them, at the full size of Stripe's objects.
type largeAccount struct {
	url    string
	events []event.Event
	lists  map[string][]string
}

// serial ends each ID of the sample. A copy has its own number there.
const serial = "#######"

func numbered(text string, n int) string {
	return strings.ReplaceAll(text, serial, fmt.Sprintf("%07d", n))
}

func newLargeAccount(b *testing.B) *largeAccount {
	a := &largeAccount{lists: map[string][]string{}}
	story, _ := samples.Story("refund", false)
	for _, body := range story[:2] {
		body = regexp.MustCompile(`(_[A-Z2-7]{17})[A-Z2-7]{7}`).ReplaceAll(body, []byte("${1}"+serial))
		a.events, a.lists[events] = append(a.events, orPanic(event.FromStripe(body))), append(a.lists[events], string(body))
	}
	intent, charge := string(a.events[0].Content()), string(a.events[1].Content())
	a.lists[charges] = []string{strings.Replace(charge, gjson.Get(intent, "id").Raw, intent, 1)}
	server := httptest.NewServer(http.HandlerFunc(a.serve))
	b.Cleanup(server.Close)
	a.url = server.URL
	return a
}

func (a *largeAccount) serve(w http.ResponseWriter, r *http.Request) {
	list, query := strings.TrimPrefix(r.URL.Path, "/v1/"), r.URL.Query()
	objects := a.lists[list]
	if list == events && !slices.Contains(query["types[]"], "charge.succeeded") {
		objects = nil
	}
	after := serial + query.Get("starting_after")
	n, _ := strconv.Atoi(after[len(after)-len(serial):])
	var page []string
	for len(objects) > 0 && len(page) < stripeapi.PageSize && n < benchmarkPayments {
		n++
		for _, object := range objects {
			page = append(page, numbered(object, n))
		}
	}
	fmt.Fprintf(w, `{"data":[%s],"has_more":%t}`, strings.Join(page, ","), len(page) > 0 && n < benchmarkPayments)
}

// book fills the table with copies of what the worker makes of the sample.
func (a *largeAccount) book(b *testing.B, into *books) {
	sample := newBooks(b, time.Time{})
	sample.apply(a.events...)
	var records []table.Record
	for _, kind := range []string{billing.KindPayment, billing.KindCredits} {
		for record, err := range sample.Table.Records(b.Context(), kind) {
			must(b, err)
			records = append(records, record)
		}
	}
	var writes []table.Write
	for n := 1; n <= benchmarkPayments; n++ {
		for _, e := range a.events {
			writes = append(writes, into.Table.PutClaim(table.Claim{Key: numbered(e.Key(), n), State: table.Applied, Attempt: "1"}, ""))
		}
		for _, r := range records {
			writes = append(writes, into.Table.PutRecord(table.Record{Kind: r.Kind, ID: numbered(r.ID, n)}, []byte(numbered(string(r.Data), n))))
		}
		if n%25 == 0 {
			write(b, writes...)
			writes = nil
		}
	}
}
