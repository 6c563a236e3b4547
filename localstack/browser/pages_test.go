package browser

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/draw"
	"image/png"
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

var screenshots = flag.String("screenshots", "", "a folder that gets a contact sheet of each page")

func TestEveryPageFitsItsWindowAndIsLegible(t *testing.T) {
	s := newPlayground(t)
	pages := map[string]string{
		"overview": "/", "customers": "/customers", "purchases": "/records", "events": "/events", "effects": "/effects",
		"alerts": "/alerts", "mailbox": "/mailbox", "search": "/search?q=nobody@example.com",
	}
	s.look("empty", pages)

	s.addPeopleAndAFlow()
	s.fill()
	s.search("buyer@example.com")
	pages["customer"] = s.path()
	s.follow(`.purchase [href^="record?"]`)
	pages["record"] = s.path()
	s.visit("/effects?target=buyer@example.com")
	s.follow(".what a")
	pages["email"] = s.path()
	s.follow(`dd [href^="event?"]`)
	pages["event"] = s.path()
	s.visit("/records")
	if undated := s.count(".rows time:empty"); undated > 0 {
		t.Errorf("%d payments have no time", undated)
	}
	s.visit("/events")
	if nameless := s.count(".rows li:nth-child(-n+10) .who:empty"); nameless > 0 {
		t.Errorf("%d of the samples' latest events name nobody", nameless)
	}
	s.visit("/effect?id=fx_stale")
	s.act("#dismiss", "1 dismissed")
	pages["outcome"] = s.path()
	pages["failed"], pages["uncertain"], pages["dead"] = "/event?id=evt_1", "/effect?id=fx_email", "/effects?state=dead"
	pages["confirm"], pages["subscriptions"] = "/effects/retry?id=fx_email", "/records?kind=subscription"
	pages["guest"], pages["unbooked"], pages["forgotten"] = "/customer?who=pi_guest", "/customer?who=cus_fay", "/customer?who=cus_gone"
	pages["task"], pages["timer"], pages["timers"] = "/effect?id=fx_task", "/effect?id=fx_timer", "/effects?state=scheduled"
	pages["missing"] = "/event?id=evt_" + strings.Repeat("x", 200)
	s.look("full", pages)
}

// fill gives the stack every sample, two thousand earlier events, and one of each thing that needs attention.
func (s *session) fill() {
	s.t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		age := time.Duration((random.Float64() + random.Float64()) * float64(23*time.Minute))
		claim := table.Claim{Key: fmt.Sprint("stripe:evt_history", i), Type: "invoice.paid", State: table.Applied, Claimed: time.Now().Add(-age)}
		if i%7 == 0 {
			claim.Type, claim.State = "balance.available", table.Unhandled
		}
		s.putEvent(claim, fmt.Sprintf(`{"data":{"object":{"amount_paid":%d,"currency":%q,"customer_email":"buyer%d@example.org"}}}`,
			500*(1+i%20), []string{"usd", "eur", "jpy"}[i%3], i))
	}
	s.putEvent(table.Claim{
		Key: "stripe:evt_1", Type: "invoice.paid", State: table.Failed, Error: "a handler did not return in time: context deadline exceeded",
		Claimed: time.Now().Add(-9 * time.Minute),
	}, `{"long":"`+strings.Repeat("x", 400)+`"}`)
	s.putUncertainEmail(worker.Email{To: "buyer@example.org", Subject: "Payment received", Text: "Thank you."})
	for _, id := range []string{"fx_call", "fx_stale"} {
		s.putEffect(table.Effect{
			ID: id, Event: "stripe:evt_history1", Type: "billing:invoice.paid", Address: "https://shop.example.com/hooks/orders",
			State: table.Dead, Error: "the target answered 410 Gone",
		}, map[string]string{"id": id})
	}
	alert := s.table.PutRecord(table.Record{Kind: worker.KindAlert, ID: "credits:in_1"},
		[]byte(`{"message":"Invoice in_1 granted no credits: its metadata has credits=\"ten\".","event":"stripe:evt_history2"}`))
	check(s.t, s.table.Commit(s.t.Context(), []table.Write{alert}))

	for _, sample := range samples.Names() {
		s.visit("/")
		s.do(chromedp.SetValue(chromedp.CSS("[name=sample]"), sample))
		s.follow("#send")
	}
	s.await("/effects?state=pending", "main", "No such effects")
}

// addPeopleAndAFlow adds a guest, a customer whose only event failed, one who is forgotten, a task and a timer.
func (s *session) addPeopleAndAFlow() {
	s.t.Helper()
	payment := func(name, customer string) string {
		return fmt.Sprintf(`{"id":"evt_%s","type":"payment_intent.succeeded","created":%d,"data":{"object":{"id":"pi_%[1]s","object":"payment_intent",`+
			`"created":%[2]d,"status":"succeeded","amount":5000,"amount_received":5000,"currency":"kwd","customer":%s,"receipt_email":"%[1]s@example.com"}}}`,
			name, time.Now().Unix()-120, customer)
	}
	file := filepath.Join(s.t.TempDir(), "events.json")
	check(s.t, os.WriteFile(file, []byte(payment("guest", "null")+"\n"+payment("gone", `"cus_gone"`)), 0o600))
	s.command("send", "--url", s.endpoint, file)
	s.await("/customer?who=cus_gone", ".email", "sent")
	s.await("/effects?state=pending", "main", "No such effects")
	s.command("customers", "forget", "cus_gone", "--yes")

	s.putEvent(table.Claim{
		Key: "stripe:evt_fay", Type: "payment_intent.succeeded", State: table.Failed, Error: "the stock is not counted yet", Failures: 12, Claimed: time.Now(),
		About: table.About{Object: "pi_fay", Customer: "cus_fay", Name: table.AddressName("fay@example.com")},
	}, payment("fay", `"cus_fay"`))

	task := table.Effect{ID: "fx_task", Event: "stripe:evt_guest", Type: "task:ship.failed", Address: "task:ship", State: table.Dead, Outcome: table.Failed}
	task.Error = "the warehouse is closed"
	s.putEffect(task.Noted(table.Note{What: table.Failed, Detail: task.Error}), map[string]string{"input": "order 1", "error": task.Error})
	s.putEffect(table.Effect{
		ID: "fx_timer", Event: "stripe:evt_guest", Type: "timer:cancel", Address: "timer:cancel", State: table.Scheduled, Due: time.Now().Add(72 * time.Hour),
	}, "order 1")
}

// The sizes of the windows, and the space between their pictures.
const wide, narrow, high, gap = 1200, 360, 1200, 16

// look checks each page in a wide and a narrow window, light and dark. Its picture has all four.
func (s *session) look(fullness string, pages map[string]string) {
	s.t.Helper()
	for name, path := range pages {
		sheet := image.NewRGBA(image.Rect(0, 0, wide+gap+narrow, 2*high+gap))
		for column, width := range []int64{wide, narrow} {
			s.do(chromedp.EmulateViewport(width, high))
			if status := s.visit(path); (status == http.StatusOK) == (name == "missing") {
				s.t.Errorf("%s has status %d", path, status)
			}
			overflow := read(s, chromedp.Evaluate[int]("document.documentElement.scrollWidth - document.documentElement.clientWidth"))
			if overflow > 0 {
				s.t.Errorf("%s, %s, is %d pixels wider than a window of %d", path, fullness, overflow, width)
			}
			for row, scheme := range []string{"light", "dark"} {
				s.checkContrast(fmt.Sprint(fullness, "-", name, "-", width, "-", scheme), scheme)
				if *screenshots != "" {
					shot, err := png.Decode(bytes.NewReader(read(s, chromedp.CaptureScreenshot())))
					check(s.t, err)
					draw.Draw(sheet, shot.Bounds().Add(image.Pt(column*(wide+gap), row*(high+gap))), shot, image.Point{}, draw.Src)
				}
			}
		}
		if *screenshots != "" {
			var picture bytes.Buffer
			check(s.t, png.Encode(&picture, sheet))
			check(s.t, os.WriteFile(filepath.Join(*screenshots, fullness+"-"+name+".png"), picture.Bytes(), 0o600))
		}
	}
}

// faintText names the elements whose text has less than WCAG's contrast of 4.5 to 1. A canvas blends the backgrounds.
const faintText = `(() => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = colours => {
		for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	return [...document.querySelectorAll(".state, a, button, time, dt, .notice, .why")].filter(e => {
		const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
		return Math.max(ratio, 1 / ratio) < 4.5;
	}).map(e => e.outerHTML).join("\n");
})()`

func (s *session) checkContrast(name, scheme string) {
	s.t.Helper()
	_, err := chromedp.Call(s.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(s.t, err)
	if faint := read(s, chromedp.Evaluate[string](faintText)); faint != "" {
		s.t.Errorf("%s has too little contrast in:\n%s", name, faint)
	}
}
