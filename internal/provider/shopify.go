package provider

import (
	"encoding/base64"
	"net/http"
	"time"

	"github.com/hookonce/hookonce/event"
)

// shopify is Shopify's scheme, which signs only the body.
type shopify struct{}

const (
	shopifySignature = "X-Shopify-Hmac-Sha256"
	// X-Shopify-Event-Id is no key: all the webhooks of one action in a shop share it.
	shopifyID   = "X-Shopify-Webhook-Id"
	shopifyType = "X-Shopify-Topic"
)

func (shopify) CheckSecret(string) error { return nil }

func (shopify) signature(body []byte, secret string) string {
	return base64.StdEncoding.EncodeToString(mac(body, secret))
}

func (s shopify) Verify(header http.Header, body []byte, secret string) error {
	return compare(header, shopifySignature, s.signature(body, secret))
}

func (shopify) Read(header http.Header, body []byte) (event.Event, error) {
	e := event.Event{ID: header.Get(shopifyID), Type: header.Get(shopifyType), Body: body}
	if at, err := time.Parse(time.RFC3339, header.Get("X-Shopify-Triggered-At")); err == nil && at.Unix() > 0 {
		e.Time = at.UTC()
	}
	// An app serves many shops, and only this header says which one the event is from.
	if shop := header.Get("X-Shopify-Shop-Domain"); shop != "" {
		e.Attributes = map[string]string{"shop": shop}
	}
	return e, requireHeaders(header, shopifyID, shopifyType)
}

func (s shopify) Sign(e event.Event, secret string) http.Header {
	header := http.Header{}
	header.Set(shopifyID, e.ID)
	header.Set(shopifyType, e.Type)
	header.Set(shopifySignature, s.signature(e.Body, secret))
	return header
}

func (shopify) Sample() (eventType, body string) {
	return "orders/paid", `{"id":1001,"email":"buyer@example.com","currency":"USD","total_price":"20.00","financial_status":"paid"}`
}
