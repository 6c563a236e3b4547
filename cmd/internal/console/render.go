package console

import (
	"bytes"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

// A handler's reply is a page, a redirect or a preview.
type (
	handler func(*http.Request) (reply, error)
	reply   any

	page struct {
		template string
		// Section is the tab that is current.
		Section, Title string
		Data           any
	}
	redirect string
	// preview is an email's HTML, which is as little trusted as a stranger's site.
	preview string
)

// problem is an error that is the request's own.
type problem struct {
	status      int
	title, text string
}

func (p problem) Error() string { return p.text }

var errNoPage = problem{http.StatusNotFound, "Not found", "There is no such page."}

const previewPolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; " +
	"form-action 'none'; base-uri 'none'; frame-ancestors 'self'"

// connecting finds the elements for which a browser may open a connection before it asks the policy.
var connecting = regexp.MustCompile(`(?i)<(/?)(link|iframe|frame|a|area)([\s/>])`)

func (c *console) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusOK
		answer, err := h(r)
		if err != nil {
			p := explain(err)
			status, answer = p.status, page{template: "problem", Title: p.title, Data: p.text}
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		switch answer := answer.(type) {
		case redirect:
			http.Redirect(w, r, string(answer), http.StatusSeeOther)
		case preview:
			w.Header().Set("Content-Security-Policy", previewPolicy)
			_, _ = io.WriteString(w, connecting.ReplaceAllString(string(answer), "<${1}span${3}"))
		case page:
			c.render(w, r, status, answer)
		}
	}
}

func explain(err error) problem {
	if p, ok := errors.AsType[problem](err); ok {
		return p
	}
	if errors.Is(err, ops.ErrNotFound) {
		return problem{http.StatusNotFound, "Not found", err.Error()}
	}
	return problem{http.StatusBadGateway, "The stack did not answer", err.Error()}
}

// notices are fixed texts, so that no link can put words of its own on a page.
var notices = map[string]string{
	"applied":   "The worker ran the handlers, and the event is applied.",
	"unhandled": "The worker still has no handler for this event.",
	"failed":    "The worker ran the handlers, and they failed again.",
	"queued":    "The retry is queued for the next worker.",
	"scheduled": "It is pending again. The worker's next sweep delivers it.",
	"dismissed": "It is dismissed. You can still retry it for 30 days.",
	"sample":    "Each event of the sample was delivered three times.",
}

func (c *console) render(w http.ResponseWriter, r *http.Request, status int, p page) {
	var html bytes.Buffer
	err := pages[p.template].ExecuteTemplate(&html, "layout", struct {
		page

		Stack         *ops.Stack
		Playground    bool
		Notice, Query string
	}{p, c.stack, c.playground != nil, notices[r.FormValue("done")], r.FormValue("q")})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
	_, _ = html.WriteTo(w)
}

var pages = func() map[string]*template.Template {
	parsed := map[string]*template.Template{}
	for name := range strings.FieldsSeq("overview events event effects effect records search mailbox problem") {
		parsed[name] = template.Must(template.New(name).Funcs(template.FuncMap{
			"ago":       func(t time.Time) string { return relative(time.Until(t)) },
			"utc":       func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
			"recipient": func(target string) string { return strings.TrimPrefix(target, "mailto:") },
		}).ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	}
	return parsed
}()

func relative(d time.Duration) string {
	switch {
	case d.Abs() < 5*time.Second:
		return "just now"
	case d < 0:
		return span(-d) + " ago"
	default:
		return "in " + span(d)
	}
}

// span rounds down to the largest unit that loses little.
func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}
