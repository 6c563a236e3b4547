package stripemock

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/cmd/internal/reconcile"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newMock also refuses a request for any API version but that of its description.
func newMock() *server.StubServer {
	return must(server.NewStubServer(must(server.LoadFixtures(embedded.OpenAPIFixtures, "")), must(server.LoadSpec(embedded.OpenAPISpec, "")), true, false))
}

// expandable looks an expansion up in the description, since stripe-mock lets any pass on a list.
func expandable(list, path string) bool {
	ref := gjson.GetBytes(embedded.OpenAPISpec, "paths."+list+".get.responses.200.content.application/json.schema.properties.data.items.$ref").Str
	for field := range strings.SplitSeq(strings.TrimPrefix(path, "data."), ".") {
		schema := gjson.Escape(strings.TrimPrefix(ref, "#/components/schemas/"))
		ref = gjson.GetBytes(embedded.OpenAPISpec, "components.schemas."+schema+".properties."+field+".x-expansionResources.oneOf.0.$ref").Str
	}
	return ref != ""
}

func scope(base string) reconcile.Scope {
	stripe := must(reconcile.NewStripe(must(reconcile.ParseKey(stripetest.Key)), base))
	stripe.Pace = 0
	return reconcile.Scope{Stripe: stripe, Since: time.Now().AddDate(0, 0, -7), Now: time.Now()}
}

func repair(t *testing.T, base string) reconcile.Summary {
	t.Helper()
	stack := awstest.New(t)
	summary, err := reconcile.Run(t.Context(), reconcile.Config{
		Scope: scope(base), AWS: stack.AWS, Name: stack.Name, StartAt: time.Now(), Repair: true, Report: func(reconcile.Difference) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

// stripe-mock has no state, so it would never lead to a second page or a look-up. The stand-in answers instead,
// and stripe-mock judges each request.
func TestEveryRequestIsValid(t *testing.T) {
	mock, account, at := newMock(), stripetest.New(t), time.Now().Add(-time.Hour)
	for _, name := range []string{"a", "b", "c", "d"} {
		account.Publish(account.Checkout(name, at)...)
	}
	account.Renew("e", at)
	account.Refund("e", 500, at)

	var mu sync.Mutex
	seen := map[string]bool{}
	account.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		verdict := httptest.NewRecorder()
		mock.HandleRequest(verdict, r)
		if verdict.Code != http.StatusOK {
			t.Errorf("%s: %d %s", r.RequestURI, verdict.Code, verdict.Body)
		}
		for _, path := range r.URL.Query()["expand[]"] {
			if !expandable(r.URL.Path, path) {
				t.Errorf("%s cannot expand %s", r.URL.Path, path)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		seen[r.URL.Path] = true
		for parameter := range r.URL.Query() {
			seen[parameter] = true
		}
		return false
	})
	repair(t, account.URL)
	if _, err := must(reconcile.ReadExport(strings.NewReader("cs_a"))).Against(t.Context(), scope(account.URL), func(reconcile.Mismatch) {}); err != nil {
		t.Fatal(err)
	}

	want := []string{
		"/v1/charges", "/v1/checkout/sessions", "/v1/disputes", "/v1/events", "/v1/invoices", "/v1/invoices/in_e", "/v1/refunds",
		"/v1/subscriptions", "charge", "created[gte]", "created[lt]", "expand[]", "limit", "starting_after", "status", "types[]",
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("the requests had %q, want %q", got, want)
	}
}

func TestAWholeRunReadsItsAnswers(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(newMock().HandleRequest))
	defer mock.Close()
	summary := repair(t, mock.URL)
	for _, list := range []string{"events", "checkout/sessions", "invoices", "charges", "refunds", "disputes", "subscriptions"} {
		if summary.Checked[list] == 0 {
			t.Errorf("nothing was read from %s: %+v", list, summary)
		}
	}
}

func TestTheMockRefusesWhatStripeWould(t *testing.T) {
	mock := newMock()
	for _, query := range []string{"since=1", "created[gte]=yesterday"} {
		request := httptest.NewRequest(http.MethodGet, "/v1/charges?"+query, nil)
		request.Header.Set("Authorization", "Bearer "+stripetest.Key)
		verdict := httptest.NewRecorder()
		if mock.HandleRequest(verdict, request); verdict.Code != http.StatusBadRequest {
			t.Errorf("%s: %d, want 400", query, verdict.Code)
		}
	}
	if expandable("/v1/charges", "data.amount") {
		t.Error("an amount counts as expandable")
	}
}
