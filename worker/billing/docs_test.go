package billing

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualListsEveryBookedEventAndShowsRealFields(t *testing.T) {
	t.Parallel()
	manual := string(readFile(t, "../../docs/billing.md"))
	for _, eventType := range EventTypes() {
		if !strings.Contains(manual, "`"+eventType+"`") {
			t.Errorf("the manual does not list %s", eventType)
		}
	}
	for kind, record := range map[string]any{
		KindPayment: &Payment{}, KindCheckout: &Checkout{}, KindInvoice: &Invoice{},
		KindSubscription: &Subscription{}, KindCredits: &Credits{}, KindCustomer: &Customer{},
	} {
		example := regexp.MustCompile("(?s)### `" + kind + "`.*?```json(.*?)```").FindStringSubmatch(manual)
		if example == nil {
			t.Fatalf("the manual has no example of a %s", kind)
		}
		decoder := json.NewDecoder(strings.NewReader(example[1]))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(record); err != nil {
			t.Errorf("the example of a %s: %v", kind, err)
		}
	}
}
