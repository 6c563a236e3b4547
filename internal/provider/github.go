package provider

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
)

// github is GitHub's scheme, which signs only the body.
type github struct{}

const (
	githubSignature = "X-Hub-Signature-256"
	githubID        = "X-GitHub-Delivery"
	githubType      = "X-GitHub-Event"
)

func (github) CheckSecret(string) error { return nil }

func (github) signature(body []byte, secret string) string {
	return "sha256=" + hex.EncodeToString(mac(body, secret))
}

func (g github) Verify(header http.Header, body []byte, secret string) error {
	return compare(header, githubSignature, g.signature(body, secret))
}

// Read gives a webhook that is sent as a form the same JSON body as any other.
func (github) Read(header http.Header, body []byte) (event.Event, error) {
	if bytes.HasPrefix(body, []byte("payload=")) {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return event.Event{}, errors.New("the body is not a valid form")
		}
		body = []byte(form.Get("payload"))
	}
	e := event.Event{ID: header.Get(githubID), Type: header.Get(githubType), Body: body}
	if action := gjson.GetBytes(body, "action").Str; action != "" {
		e.Type += "." + strings.ReplaceAll(action, " ", "_")
	}
	return e, requireHeaders(header, githubID, githubType)
}

// githubEventsWithoutAction are the events whose type is their bare name.
var githubEventsWithoutAction = []string{
	"create", "delete", "fork", "gollum", "page_build", "ping", "public", "push",
	"repository_import", "security_and_analysis", "status", "team_add", "workflow_dispatch",
}

// checkPattern refuses a pattern that has an action where the event has none, or the other way round.
func (github) checkPattern(source, eventType string) error {
	name, _, hasAction := strings.Cut(eventType, ".")
	switch bare := slices.Contains(githubEventsWithoutAction, name); {
	case bare && hasAction:
		return fmt.Errorf("GitHub's %s has no action; write %s:%[1]s", name, source)
	case !bare && !hasAction && !strings.Contains(name, "*"):
		return fmt.Errorf("GitHub's types end in their action; write %s:%s.* for all actions, or %[1]s:%[2]s* for an event that has none", source, name)
	default:
		return nil
	}
}

func (g github) Sign(e event.Event, secret string) http.Header {
	name, _, _ := strings.Cut(e.Type, ".")
	header := http.Header{}
	header.Set(githubID, e.ID)
	header.Set(githubType, name)
	header.Set(githubSignature, g.signature(e.Body, secret))
	return header
}

func (github) Sample() (eventType, body string) {
	return "push", `{"ref":"refs/heads/main","after":"6dcb09b5b57875f334f61aebed695e2e4193db5e","repository":{"id":1,"full_name":"example/shop"}}`
}
