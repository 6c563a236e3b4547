package provider

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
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
