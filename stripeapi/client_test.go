package stripeapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/stripetest"
	"github.com/hookonce/hookonce/stripeapi"
)

func list(t *testing.T, c *stripeapi.Client, path string) (ids []string, err error) {
	t.Helper()
	for object, err := range c.List(t.Context(), path, nil) {
		if err != nil {
			return ids, err
		}
		ids = append(ids, gjson.GetBytes(object, "id").Str)
	}
	return ids, nil
}

func TestListReadsEveryPage(t *testing.T) {
	account := stripetest.New(t)
	var lines []stripetest.Object
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprint("il_", i))
		lines = append(lines, stripetest.Object{"id": want[i]})
	}
	account.SetList("/v1/invoices/in_1/lines", lines...)
	c := account.Client()
	if got, err := list(t, c, "/v1/invoices/in_1/lines"); err != nil || !slices.Equal(got, want) || c.Requests() != 3 {
		t.Errorf("got %q and %v in %d requests, want %q in 3", got, err, c.Requests(), want)
	}
}

func TestABadAnswerIsOneClearErrorWithoutTheKey(t *testing.T) {
	refusal := `{"error":{"message":"No for ` + stripetest.Key + `."}}`
	for _, c := range []struct {
		status     int
		body, want string
		tries      int
		refused    bool
	}{
		{401, refusal, "does not accept the API key", 1, true},
		{403, refusal, "lacks a permission (403): No for [key].", 1, true},
		{404, refusal, "Stripe answered 404", 1, true},
		{404, "<html>", "not Stripe's JSON", 4, false},
		{302, "", "not Stripe's JSON", 4, false},
		{409, refusal, "Stripe answered 409", 4, false},
		{429, refusal, "keeps limiting the rate", 8, false},
		{500, refusal, "Stripe answered 500", 4, false},
		{502, "<html>" + stripetest.Key, "not Stripe's JSON", 4, false},
		{200, `{"data":[{"receipt_email":"` + stripetest.Key, "cut short", 4, false},
		{200, `{}`, "not a list", 1, false},
		{200, `{"data":[]}`, "not a list", 1, false},
		{200, `{"data":[],"has_more":true}`, "does not move on", 1, false},
		{200, `{"data":[{"id":"ch_1"}],"has_more":true}`, "does not move on", 2, false},
	} {
		account := stripetest.New(t)
		account.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Location", "/v1/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
			return true
		})
		_, err := list(t, account.Client(), "/v1/charges")
		tries := len(account.Requests())
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), stripetest.Key) || tries != c.tries || stripeapi.Refused(err) != c.refused {
			t.Errorf("%d %s: %v after %d tries (refused: %t), want %+v", c.status, c.body, err, tries, stripeapi.Refused(err), c)
		}
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, cfg := range map[string]stripeapi.Config{
		"Config.Key: not set":                    {},
		"Config.Key: this is a webhook's":        {Key: "whsec_hush"},
		"Config.Key: this is a publishable":      {Key: "pk_live_hush"},
		"Config.Key: this is not an API key":     {Key: `"rk_live_hush"`},
		"Config.Key: this is a test key":         {Key: "rk_test_hush"},
		"Config.Key: this is a live key":         {Key: "sk_live_hush", TestMode: true},
		"Config.BaseURL: a live key is not sent": {Key: "rk_live_hush", BaseURL: "http://stripe.example"},
		"Config.BaseURL: it must be a URL":       {Key: "rk_live_hush", BaseURL: "https://user:hush@stripe.example"},
		"Config.Rate":                            {Key: "rk_live_hush", Rate: -1},
	} {
		if _, err := stripeapi.New(cfg); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAKeyInSSMOfTheWrongModeIsRefusedAndNeverSent(t *testing.T) {
	stack, account := awstest.New(t), stripetest.New(t)
	_, err := ssm.NewFromConfig(stack.AWS).PutParameter(t.Context(), &ssm.PutParameterInput{
		Name: new("/" + stack.Name), Value: new(stripetest.LiveKey), Type: "SecureString",
	})
	if err != nil {
		t.Fatal(err)
	}
	c, err := stripeapi.New(stripeapi.Config{AWS: stack.AWS, Key: "ssm:/" + stack.Name, TestMode: true, BaseURL: account.URL})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Get(t.Context(), "/v1/charges", nil); !stripeapi.Refused(err) || len(account.Requests()) > 0 {
		t.Errorf("got %v after %q", err, account.Requests())
	}
}

func TestAnIDCannotLeadToAnotherPath(t *testing.T) {
	account := stripetest.New(t)
	for _, path := range []string{"/v1/prices/", "/v1/prices/..", "/v1/invoices//lines", "/v1/prices/a?b", "prices/a"} {
		if _, err := account.Client().Get(t.Context(), path, nil); !stripeapi.Refused(err) || len(account.Requests()) > 0 {
			t.Errorf("%s: got %v after %q", path, err, account.Requests())
		}
	}
}

func TestCheckAccountRefusesAnotherAccountAndRemembersItsOwn(t *testing.T) {
	account := stripetest.New(t)
	account.Set("in_ours", stripetest.Object{"object": "invoice"})
	c := account.Client()
	if err := c.CheckAccount(t.Context(), "/v1/invoices/in_theirs"); !errors.Is(err, stripeapi.ErrOtherAccount) || !stripeapi.Refused(err) {
		t.Errorf("another account's invoice: %v", err)
	}
	for range 2 {
		if err := c.CheckAccount(t.Context(), "/v1/invoices/in_ours"); err != nil || c.Requests() != 2 {
			t.Errorf("its own invoice: %v after %d requests", err, c.Requests())
		}
	}
}

func TestEveryTryOfAPostHasOneIdempotencyKey(t *testing.T) {
	account, keys := stripetest.New(t), make(chan string, 3)
	account.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) > 1 {
			return false
		}
		stripetest.Refuse(w, http.StatusServiceUnavailable, "Later.")
		return true
	})
	c := account.Client()
	for range 2 {
		if _, err := c.Post(t.Context(), "/v1/webhook_endpoints", url.Values{"url": {"https://shop.example/stripe"}}); err != nil {
			t.Fatal(err)
		}
	}
	if first, retry, next := <-keys, <-keys, <-keys; first == "" || retry != first || next == first {
		t.Errorf("the keys are %q, %q and %q, want only the first two equal", first, retry, next)
	}
}
