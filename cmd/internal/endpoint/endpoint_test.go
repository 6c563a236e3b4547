package endpoint

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
)

func TestEventsAreWhatThePatternsNeedAndStripeTakes(t *testing.T) {
	for patterns, want := range map[string]string{
		"stripe:invoice.paid stripe:invoice.paid billing:* sns:orders": "invoice.paid",
		"stripe:invoiceitem.*":                      "invoiceitem.created invoiceitem.deleted",
		"stripe:of.a.later.release":                 "of.a.later.release",
		"stripe:v1.* stripe:v2.core.x stripe:sku.*": "",
		"stripe:hookonce.invoice.paid task:*":       "",
		"stripe:invoice.paid stripe:*":              "*",
		"stripe:invoice.paid *":                     "*",
	} {
		if got := Events(strings.Fields(patterns)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s needs %q, want %q", patterns, got, want)
		}
	}
}

func TestFindLeavesOutOtherURLsAndConnectedAccounts(t *testing.T) {
	const address = "https://hooks.example.com/stripe"
	account := stripetest.New(t)
	for id, fields := range map[string]stripetest.Object{
		"we_on": {}, "we_z_off": {"status": "disabled"}, "we_connect": {"application": "ca_1"}, "we_old": {"url": "https://shop.example.com/stripe"},
	} {
		account.Set(id, stripetest.Object{"object": "webhook_endpoint", "status": "enabled", "url": address})
		account.Set(id, fields)
	}
	found, err := Find(t.Context(), account.Client(), address)
	if err != nil || len(found) != 2 || found[0].ID != "we_on" || found[1].ID != "we_z_off" {
		t.Errorf("found %+v, %v", found, err)
	}
}

func TestAddressIsThatOfTheFunctionURL(t *testing.T) {
	proxy := awstest.NewProxy(func(awstest.Call) awstest.Reply {
		return awstest.JSON(http.StatusOK, map[string]string{"FunctionUrl": "https://abc.lambda-url.example/"})
	})
	defer proxy.Close()
	if got, err := Address(t.Context(), proxy.Config(), "shop", ""); got != "https://abc.lambda-url.example/stripe" {
		t.Errorf("got %q, %v", got, err)
	}
}
