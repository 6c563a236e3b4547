package stripemock

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/stripetest"
	"github.com/hookonce/hookonce/stripeapi"
)

const earlierMock = "github.com/stripe/stripe-mock@v0.183.0"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mock is stripe-mock for one API version. It refuses a request for any other.
type mock struct {
	*server.StubServer
	spec []byte
}

func newMock(spec, fixtures []byte) mock {
	return mock{must(server.NewStubServer(must(server.LoadFixtures(fixtures, "")), must(server.LoadSpec(spec, "")), true, false)), spec}
}

var mocks = sync.OnceValue(func() map[string]mock {
	download := exec.Command("go", "mod", "download", "-json", earlierMock)
	download.Dir = os.TempDir() // outside the module, whose go.sum stays as it is
	dir := filepath.Join(gjson.GetBytes(must(download.Output()), "Dir").Str, "embedded", "openapi")
	return map[string]mock{
		stripeapi.RecentVersion: newMock(embedded.OpenAPISpec, embedded.OpenAPIFixtures),
		stripeapi.Version:       newMock(must(os.ReadFile(filepath.Join(dir, "spec3.json"))), must(os.ReadFile(filepath.Join(dir, "fixtures3.json")))),
	}
})

// serve answers from the mock of the request's API version.
func serve(w http.ResponseWriter, r *http.Request) {
	mocks()[r.Header.Get("Stripe-Version")].HandleRequest(w, r)
}

// expandable looks an expansion up in the description, since stripe-mock lets any pass on a list.
func (m mock) expandable(list, path string) bool {
	if parts := strings.Split(list, "/"); slices.Contains(parts, "line_items") {
		list = "/v1/checkout/sessions/{session}/line_items"
	}
	schema := gjson.GetBytes(m.spec, "paths."+gjson.Escape(list)+".get.responses.200.content.application/json.schema.properties.data.items")
	for field := range strings.SplitSeq(strings.TrimPrefix(path, "data."), ".") {
		owner := gjson.GetBytes(m.spec, "components.schemas."+gjson.Escape(strings.TrimPrefix(schema.Get("$ref").Str, "#/components/schemas/")))
		if !owner.Get(`x-expandableFields.#(=="` + field + `")`).Exists() {
			return false
		}
		schema = owner.Get("properties." + field + `.anyOf.#($ref%"#*")`)
	}
	return true
}

// judge has stripe-mock check each request to the stand-in, which answers it: stripe-mock has no state, so it would
// never lead to a second page or a look-up. The function returned wants these paths and parameters to have been seen.
func judge(t *testing.T, account *stripetest.Account) func(want ...string) {
	var mu sync.Mutex
	seen := map[string]bool{}
	account.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		body, verdict, copied := must(io.ReadAll(r.Body)), httptest.NewRecorder(), r.Clone(r.Context())
		r.Body, copied.Body = io.NopCloser(bytes.NewReader(body)), io.NopCloser(bytes.NewReader(body))
		if serve(verdict, copied); verdict.Code != http.StatusOK {
			t.Errorf("%s %s: %d %s", r.Method, r.RequestURI, verdict.Code, verdict.Body)
		}
		for _, path := range r.URL.Query()["expand[]"] {
			if !mocks()[r.Header.Get("Stripe-Version")].expandable(r.URL.Path, path) {
				t.Errorf("%s cannot expand %s", r.URL.Path, path)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		seen[r.Method+" "+r.URL.Path] = true
		for parameter := range r.URL.Query() {
			seen[parameter] = true
		}
		return false
	})
	return func(want ...string) {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("the requests had %q, want %q", got, want)
		}
	}
}

func TestTheMockRefusesWhatStripeWould(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(serve))
	defer mock.Close()
	client := (&stripetest.Account{URL: mock.URL}).Client()
	for name, value := range map[string]string{"since": "1", "created[gte]": "yesterday"} {
		if _, err := client.Get(t.Context(), "/v1/charges", map[string][]string{name: {value}}); !stripeapi.Refused(err) {
			t.Errorf("%s=%s: %v, want a refusal", name, value, err)
		}
	}
	_, err := client.WithVersion(stripeapi.RecentVersion).Post(t.Context(), "/v1/webhook_endpoints",
		map[string][]string{"url": {"https://hooks.example.com"}, "enabled_events[]": {"sku.created"}})
	if !stripeapi.Refused(err) {
		t.Errorf("a retired event type: %v, want a refusal", err)
	}
	if mocks()[stripeapi.Version].expandable("/v1/charges", "data.amount") {
		t.Error("an amount counts as expandable")
	}
}
