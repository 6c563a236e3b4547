package reconcile

import (
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/worker/billing"
)

// The payloads are of many API versions, as listed events are.
func TestNoPublicEventThatBillingAppliesCountsAsUnbooked(t *testing.T) {
	corpus, b := os.DirFS(awstest.Corpus(t)), newBooks(t, time.Time{})
	r, checked := &run{table: b.Table}, 0
	must(t, fs.WalkDir(corpus, ".", func(path string, _ fs.DirEntry, err error) error {
		body, _ := fs.ReadFile(corpus, path)
		e, notEvent := event.FromStripe(body)
		if e.ID = path; notEvent != nil || !slices.Contains(billing.EventTypes(), e.Type) || b.worker.Apply(t.Context(), e) != nil {
			return err
		}
		checked++
		found, err := r.checkBooked(t.Context(), e)
		if len(found) > 0 {
			t.Errorf("%s: %+v", path, found[0].Difference)
		}
		return err
	}))
	if checked < 20 {
		t.Errorf("only %d events were checked", checked)
	}
	t.Logf("%d events", checked)
}
