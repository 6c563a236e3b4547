package receivers_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// startNextApp builds a copy of the example's tracked files, and serves it with Next.js.
func startNextApp(t *testing.T) route {
	t.Helper()
	t.Setenv("NEXT_TELEMETRY_DISABLED", "1")
	example, app := filepath.Join(checkout, "examples", "nextjs"), t.TempDir()
	for name := range strings.FieldsSeq(run(t, command(t, example, "git", "ls-files"))) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(app, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(app, name), read(t, example, name), 0o600))
	}
	run(t, command(t, app, "npm", "ci", "--no-audit", "--no-fund", "--prefer-offline"))
	run(t, command(t, app, "npm", "run", "build"))
	return startRoute(t, "nextjs", func(port string) *exec.Cmd {
		return command(t, app, filepath.Join(app, "node_modules", ".bin", "next"), "start", "--hostname=127.0.0.1", "--port="+port)
	})
}

func TestNextApp(t *testing.T) {
	r := startNextApp(t)
	testRoute(t, r)

	t.Run("behind hookonce", func(t *testing.T) {
		h := startDevFor(t, r, "HOOKONCE_DATABASE_URL="+r.source)
		r.wantPage(t, "Reports need a subscription")
		sellThrough(t, h, r)

		form := r.wantPage(t, "You have 600 credits")
		for range 2 {
			r.submit(t, form, "<b>Churn</b>")
		}
		form = r.wantPage(t, "You have 570 credits")
		r.wantPage(t, "<li>&lt;b&gt;Churn&lt;/b&gt;</li>")

		execute(t, r.db, "SELECT hookonce.spend('cus_demo', 560, 'elsewhere')")
		r.submit(t, form, "More than is left")
		r.wantPage(t, "You have 10 credits")
		r.wantNumber(t, "SELECT count(*) FROM reports", 1)
	})
}

func (r route) wantPage(t *testing.T, text string) (page string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.site, nil)
	must(t, err)
	if page = fetch(t, request); !strings.Contains(page, text) {
		t.Fatalf("the page lacks %q:\n%s", text, page)
	}
	return page
}

var hiddenInput = regexp.MustCompile(`<input type="hidden" name="([^"]+)"(?: value="([^"]*)")?`)

// submit posts the page's form as a browser without JavaScript does.
func (r route) submit(t *testing.T, page, topic string) {
	t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, input := range hiddenInput.FindAllStringSubmatch(page, -1) {
		must(t, form.WriteField(input[1], input[2]))
	}
	must(t, form.WriteField("topic", topic))
	must(t, form.Close())
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.site, &body)
	must(t, err)
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("Origin", r.site)
	fetch(t, request)
}

func fetch(t *testing.T, request *http.Request) string {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s", request.Method, request.URL, response.Status)
	}
	return string(page)
}
