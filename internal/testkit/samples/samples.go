// Package samples tells short stories in Stripe events, for trying hookonce without a Stripe account.
package samples

import (
	"bytes"
	"crypto/rand"
	"embed"
	"encoding/json"
	"fmt"
	"text/template"
	"time"
)

//go:embed objects/*.tmpl
var files embed.FS

// Names lists the stories, simplest first.
func Names() []string {
	names := make([]string, len(stories))
	for i, s := range stories {
		names[i] = s.name
	}
	return names
}

// Story returns the bodies of a story's events in the order in which they happened, with fresh IDs and the
// current time. It reports false for a name that Names does not list.
func Story(name string, live bool) (events [][]byte, ok bool) {
	for _, s := range stories {
		if s.name == name {
			t := newTeller(live)
			s.tell(t)
			return t.events, true
		}
	}
	return nil, false
}

// teller holds the state of one purchase. The templates read it, and a story changes it between events.
type teller struct {
	Live                          bool
	Now, PeriodStart, PeriodEnd   int64
	Description, DisputeStatus    string
	Amount, Refunded, Seats       int64
	ReceiptEmail, Email           string
	PaymentMetadata, SaleMetadata map[string]string

	ids       map[string]string
	templates *template.Template
	events    [][]byte
}

func newTeller(live bool) *teller {
	now := time.Now()
	t := &teller{
		Live:            live,
		Now:             now.Unix(),
		PeriodStart:     now.Unix(),
		PeriodEnd:       now.AddDate(0, 1, 0).Unix(),
		Description:     "100 credits",
		Amount:          2000,
		Email:           "buyer@example.com",
		PaymentMetadata: map[string]string{},
		ids:             map[string]string{},
	}
	functions := template.FuncMap{"id": t.id, "json": jsonOrNull}
	t.templates = template.Must(template.New("").Funcs(functions).ParseFS(files, "objects/*.tmpl"))
	return t
}

// id returns the story's one ID with this prefix, so that its objects name each other.
func (t *teller) id(prefix string) string {
	if t.ids[prefix] == "" {
		t.ids[prefix] = newID(prefix)
	}
	return t.ids[prefix]
}

func newID(prefix string) string {
	return prefix + "_" + rand.Text()[:24]
}

// send adds an event that holds the named object as it stands.
func (t *teller) send(eventType, object string) {
	t.sendChange(eventType, object, nil)
}

// sendChange adds an event with previous_attributes. It panics on a broken template, as those are built in.
func (t *teller) sendChange(eventType, object string, previous json.RawMessage) {
	var body bytes.Buffer
	err := t.templates.ExecuteTemplate(&body, "event.tmpl", map[string]any{
		"ID": newID("evt"), "Type": eventType, "Now": t.Now, "Live": t.Live,
		"Object": string(t.render(object)), "Previous": string(previous),
	})
	var indented bytes.Buffer
	if err == nil {
		err = json.Indent(&indented, bytes.TrimSpace(body.Bytes()), "", "  ")
	}
	if err != nil {
		panic(fmt.Errorf("sample %s: %w", eventType, err))
	}
	t.events = append(t.events, indented.Bytes())
}

func (t *teller) render(object string) []byte {
	var out bytes.Buffer
	if err := t.templates.ExecuteTemplate(&out, object+".tmpl", t); err != nil {
		panic(fmt.Errorf("sample %s: %w", object, err))
	}
	return out.Bytes()
}

// jsonOrNull writes empty text as null, as Stripe does.
func jsonOrNull(value any) (string, error) {
	if value == "" {
		return "null", nil
	}
	text, err := json.Marshal(value)
	return string(text), err
}
