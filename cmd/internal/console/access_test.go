package console

import (
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"testing"
)

// A browser sends a host's cookies to each of its ports, and so to any local user who listens on one.
func TestAnotherPortOfThisMachineIsNotSentTheToken(t *testing.T) {
	f := newFixture(t)
	console := httptest.NewServer(f.console)
	defer console.Close()
	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if cookies := r.Cookies(); len(cookies) > 0 {
			t.Errorf("another server is sent %v", cookies)
		}
	}))
	defer neighbour.Close()

	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	for _, target := range []string{f.console.URL(console.Listener.Addr().String()), neighbour.URL} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
		response, err := browser.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("%s gets %d", target, response.StatusCode)
		}
	}
}
