package samples_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hookonce/hookonce/internal/testkit/samples"
)

func TestEveryTellingHasFreshIDsTheCurrentTimeAndTheModeAskedFor(t *testing.T) {
	start := time.Now().Unix()
	eventIDs, tellingOf := map[string]bool{}, map[string]int{}
	for telling, live := range []bool{false, true} {
		for _, name := range samples.Names() {
			bodies, ok := samples.Story(name, live)
			if !ok || len(bodies) == 0 || name == "payment" && len(bodies) != 1 {
				t.Fatalf("Story(%q) gave %d events, %v", name, len(bodies), ok)
			}
			for _, body := range bodies {
				var e struct {
					ID, Type string
					Created  int64
					Livemode bool
					Data     struct{ Object struct{ ID string } }
				}
				if err := json.Unmarshal(body, &e); err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				if first, seen := tellingOf[e.Data.Object.ID]; eventIDs[e.ID] || seen && first != telling {
					t.Errorf("%s: %s reuses an ID", name, e.Type)
				}
				if e.Created < start || e.Created > time.Now().Unix() || e.Livemode != live {
					t.Errorf("%s: %s has created %d and livemode %v", name, e.Type, e.Created, e.Livemode)
				}
				eventIDs[e.ID], tellingOf[e.Data.Object.ID] = true, telling
			}
		}
	}
}

func TestUnknownStory(t *testing.T) {
	if _, ok := samples.Story("novel", false); ok {
		t.Error("Story accepted a name that Names does not list")
	}
}
