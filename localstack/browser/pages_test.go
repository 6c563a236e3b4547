package browser

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/worker"
)

var screenshots = flag.String("screenshots", "", "a folder that gets a picture of each page")

func TestEveryPageFitsItsWindow(t *testing.T) {
	s := newSession(t)
	pages := map[string]string{
		"overview": "/", "events": "/events", "effects": "/effects", "records": "/records", "mailbox": "/mailbox",
		"search": "/search?q=buyer@example.com",
	}
	s.look("empty", pages)

	s.fill()
	s.visit("/search?q=buyer@example.com")
	s.follow(".rows a")
	pages["email"] = s.path()
	s.follow(`dd [href^="/event?"]`)
	pages["event"] = s.path()
	pages["failed"], pages["uncertain"], pages["dead"] = "/event?id=evt_1", "/effect?id=fx_email", "/effect?id=fx_call"
	pages["missing"] = "/event?id=evt_" + strings.Repeat("x", 200)
	s.look("full", pages)
}

func (s *session) path() string {
	s.t.Helper()
	return strings.TrimPrefix(read(s, chromedp.Location()), s.url)
}

// fill gives the stack every sample, forty minutes of history, and one of each thing that needs attention.
func (s *session) fill() {
	s.t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 400 {
		age := time.Duration((random.Float64() + random.Float64()) * float64(23*time.Minute))
		claim := table.Claim{Key: fmt.Sprint("stripe:evt_history", i), Type: "invoice.paid", State: table.Applied, Claimed: time.Now().Add(-age)}
		if i%7 == 0 {
			claim.Type, claim.State = "balance.available", table.Unhandled
		}
		s.putEvent(claim, "{}")
	}
	s.putEvent(table.Claim{
		Key: "stripe:evt_1", Type: "invoice.paid", State: table.Failed, Error: "a handler did not return in time: context deadline exceeded",
		Claimed: time.Now().Add(-9 * time.Minute),
	}, `{"long":"`+strings.Repeat("x", 400)+`"}`)
	s.putUncertainEmail(worker.Email{To: "buyer@example.org", Subject: "Payment received", Text: "Thank you."})
	s.putEffect(table.Effect{
		ID: "fx_call", Event: "stripe:evt_1", Type: "billing:payment.paid", Address: "https://shop.example.com/hooks/orders",
		State: table.Dead, Error: "the target answered 410 Gone",
	}, map[string]string{"id": "fx_call"})

	for _, sample := range samples.Names() {
		s.visit("/")
		s.do(chromedp.SetValue(chromedp.CSS("[name=sample]"), sample))
		s.follow("#send")
	}
	s.await("/effects?state=pending", ".rows", "")
}

func (s *session) look(fullness string, pages map[string]string) {
	s.t.Helper()
	for name, path := range pages {
		for _, width := range []int64{1200, 360} {
			s.do(chromedp.EmulateViewport(width, 1200))
			if status := s.visit(path); (status == http.StatusOK) == (name == "missing") {
				s.t.Errorf("%s has status %d", path, status)
			}
			overflow := read(s, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth"))
			if overflow > 0 {
				s.t.Errorf("%s, %s, is %d pixels wider than a window of %d", path, fullness, overflow, width)
			}
			if *screenshots != "" {
				s.photograph(fmt.Sprint(fullness, "-", name, "-", width))
			}
		}
	}
}

func (s *session) photograph(name string) {
	s.t.Helper()
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(s.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		check(s.t, err)
		png := read(s, chromedp.CaptureScreenshot())
		check(s.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), png, 0o600))
	}
}
