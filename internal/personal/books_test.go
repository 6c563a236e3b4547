package personal_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/personal"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/workertest"
)

const ownerKey = "client_reference_id"

// books returns all that billing makes of the events, apart from the fields that hold personal data.
func books(t *testing.T, bodies [][]byte, change func([]byte) []byte) map[string]string {
	t.Helper()
	stack := workertest.NewWith(t, worker.Config{Owner: ownerKey}, billing.Register)
	for _, body := range bodies {
		if e, err := event.FromStripe(change(body)); err == nil {
			stack.Deliver(e)
		}
	}
	fields := map[string]string{}
	for _, kind := range billing.Kinds() {
		for id, record := range stack.Records(kind) {
			for name, value := range gjson.ParseBytes(record).ForEach {
				fields[kind+" "+id+" "+name.Str] = value.Raw
			}
			for _, name := range []string{"email", "metadata", "subscription_metadata", "confirmation", "merge"} {
				delete(fields, kind+" "+id+" "+name)
			}
		}
	}
	return fields
}

func TestRedactedEventsBookTheSameMoneyCreditsAndSeats(t *testing.T) {
	t.Parallel()
	stories := map[string][][]byte{}
	for _, name := range samples.Names() {
		stories[name], _ = samples.Story(name, false)
	}
	if dir := os.Getenv("HOOKONCE_STORIES"); dir != "" {
		files, _ := filepath.Glob(filepath.Join(dir, "*", "[0-9]*.json"))
		for _, file := range files {
			body, _ := os.ReadFile(file)
			stories[filepath.Dir(file)] = append(stories[filepath.Dir(file)], body)
		}
	}
	for name, bodies := range stories {
		want := books(t, bodies, func(body []byte) []byte { return body })
		got := books(t, bodies, func(body []byte) []byte { return personal.Redact(body, ownerKey) })
		for field := range want {
			if got[field] != want[field] {
				t.Errorf("%s: %s is %s, want %s", name, field, got[field], want[field])
			}
		}
		if len(want) == 0 {
			t.Errorf("%s booked nothing", name)
		}
	}
}
