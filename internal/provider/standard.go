package provider

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
)

// standard is Standard Webhooks, which signs the ID, the time of sending and the body.
type standard struct{}

func (standard) CheckSecret(secret string) error {
	if _, err := webhooks.NewWebhook(secret); err != nil || !strings.HasPrefix(secret, "whsec_") {
		return errors.New("a Standard Webhooks secret is whsec_ and base64; for a provider that signs with the secret's own text, " +
			"such as Polar, give whsec_ and the base64 of that text")
	}
	return nil
}

// standardHeaders returns the three headers under the standard's names, also when Svix's were used.
// All come from one family, so that the ID that is claimed is the ID that was signed.
func standardHeaders(header http.Header) http.Header {
	family := "webhook-"
	if header.Get(webhooks.HeaderWebhookID) == "" {
		family = "svix-"
	}
	renamed := http.Header{}
	for _, name := range []string{"id", "timestamp", "signature"} {
		renamed.Set("webhook-"+name, header.Get(family+name))
	}
	return renamed
}

func (standard) Verify(header http.Header, body []byte, secret string) error {
	hook, err := webhooks.NewWebhook(secret)
	if err == nil {
		err = hook.Verify(body, standardHeaders(header))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, webhooks.ErrRequiredHeaders):
		return errors.New("the request needs the headers webhook-id, webhook-timestamp and webhook-signature, or the same three of svix-")
	case errors.Is(err, webhooks.ErrInvalidHeaders):
		return errors.New("the timestamp header is not a number of seconds")
	case errors.Is(err, webhooks.ErrMessageTooOld):
		return errors.New("the signature is more than five minutes old: a replay, or this host's clock is ahead")
	case errors.Is(err, webhooks.ErrMessageTooNew):
		return errors.New("the signature is more than five minutes in the future: check this host's clock")
	default:
		return ErrNoMatch
	}
}

func (standard) Read(header http.Header, body []byte) (event.Event, error) {
	header = standardHeaders(header)
	e := event.Event{ID: header.Get(webhooks.HeaderWebhookID), Type: "message", Body: body}
	if eventType := gjson.GetBytes(body, "type").Str; eventType != "" {
		e.Type = strings.ReplaceAll(eventType, " ", "_")
	}
	// The header's time is that of this attempt, so the body's is closer to when the event happened.
	if at, err := time.Parse(time.RFC3339, gjson.GetBytes(body, "timestamp").Str); err == nil && at.Unix() > 0 {
		e.Time = at.UTC()
	}
	return e, nil
}

func (standard) Sign(e event.Event, secret string) http.Header {
	now, header := time.Now(), http.Header{}
	header.Set(webhooks.HeaderWebhookID, e.ID)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if hook, err := webhooks.NewWebhook(secret); err == nil {
		signature, _ := hook.Sign(e.ID, now, e.Body)
		header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	return header
}

func (standard) Sample() (eventType, body string) {
	return "user.created", `{"type":"user.created","object":"event","data":{"id":"user_1","email_addresses":[{"email_address":"buyer@example.com"}]}}`
}
