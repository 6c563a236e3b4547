package snsverify_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/hookonce/hookonce/internal/snsverify"
	"github.com/hookonce/hookonce/internal/testkit/snstest"
)

const origin = "https://sns.eu-west-1.amazonaws.com"

// web answers for every host without a connection, and records what was asked of it.
type web struct {
	// answer serves the signing certificate if it is nil.
	answer http.HandlerFunc

	mu   sync.Mutex
	urls []string
}

var certificate = sync.OnceValue(snstest.Certificate)

func serveCertificate(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(certificate()) }

func (w *web) RoundTrip(r *http.Request) (*http.Response, error) {
	w.mu.Lock()
	w.urls = append(w.urls, r.URL.String())
	w.mu.Unlock()
	answer := w.answer
	if answer == nil {
		answer = serveCertificate
	}
	recorder := httptest.NewRecorder()
	answer(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (w *web) wantFetched(t *testing.T, want ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.urls, want) {
		t.Errorf("fetched %q, want %q", w.urls, want)
	}
}

// newVerifier allows snstest.Topic unless the configuration names others.
func newVerifier(tb testing.TB, config snsverify.Config) *snsverify.Verifier {
	tb.Helper()
	if config.Topics == nil {
		config.Topics = []string{snstest.Topic}
	}
	verifier, err := snsverify.New(tb.Context(), config)
	if err != nil {
		tb.Fatal(err)
	}
	return verifier
}

func wantVerdict(t *testing.T, verifier *snsverify.Verifier, body []byte, want error) {
	t.Helper()
	if _, err := verifier.Verify(t.Context(), body); !errors.Is(err, want) {
		t.Errorf("Verify = %v, want %v", err, want)
	}
}

func notification() snstest.Message { return snstest.Notification(origin, "paid") }

func TestVerifyAcceptsEachTypeAndVersion(t *testing.T) {
	t.Parallel()
	verifier := newVerifier(t, snsverify.Config{Transport: &web{}})
	for _, message := range []snstest.Message{
		notification(),
		snstest.Confirmation(origin, snsverify.SubscriptionConfirmation),
		snstest.Confirmation(origin, snsverify.UnsubscribeConfirmation),
	} {
		want := snsverify.Message{Type: message["Type"].(string), TopicARN: snstest.Topic, Region: "eu-west-1"}
		want.Token, _ = message["Token"].(string)
		for _, version := range []string{"1", "2"} {
			got, err := verifier.Verify(t.Context(), message.With("SignatureVersion", version).Signed().JSON())
			if got != want || err != nil {
				t.Errorf("version %s: Verify = %+v, %v; want %+v", version, got, err, want)
			}
		}
	}
}

func TestVerifyAcceptsEveryFormThatSNSSends(t *testing.T) {
	t.Parallel()
	verifier := newVerifier(t, snsverify.Config{Transport: &web{}})
	for name, message := range map[string]snstest.Message{
		"a subject":                  notification().With("Subject", "Order 7"),
		"an empty subject":           notification().With("Subject", ""),
		"a null subject":             notification().With("Subject", nil),
		"SigningCertUrl":             notification().Without("SigningCertURL").With("SigningCertUrl", origin+snstest.CertificatePath),
		"a whole second":             notification().With("Timestamp", "2026-06-02T10:00:00.000Z"),
		"milliseconds ending in 0":   notification().With("Timestamp", "2026-06-02T10:00:00.120Z"),
		"accents, emoji and escapes": notification().With("Message", "café 😀\n\"<&>\\\u2028"),
		"attributes":                 notification().With("MessageAttributes", map[string]any{"Type": map[string]string{"Value": "x"}}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantVerdict(t, verifier, message.Signed().JSON(), nil)
		})
	}
}

func TestVerifyRefusesAChangeToAnySignedField(t *testing.T) {
	t.Parallel()
	const otherTopic = snstest.Topic + "-2"
	verifier := newVerifier(t, snsverify.Config{Topics: []string{snstest.Topic, otherTopic}, Transport: &web{}})
	plain := notification().Signed()
	titled := notification().With("Subject", "Order 7").Signed()
	farewell := snstest.Confirmation(origin, snsverify.UnsubscribeConfirmation).Signed()
	for name, message := range map[string]snstest.Message{
		"Message":          plain.With("Message", "unpaid"),
		"MessageId":        plain.With("MessageId", "another"),
		"Timestamp":        plain.With("Timestamp", "2026-06-02T10:00:00.1230Z"),
		"TopicArn":         plain.With("TopicArn", otherTopic),
		"SignatureVersion": plain.With("SignatureVersion", "2"),
		"Signature":        plain.With("Signature", titled["Signature"]),
		"Subject added":    plain.With("Subject", ""),
		"Subject removed":  titled.Without("Subject"),
		"Type":             farewell.With("Type", snsverify.SubscriptionConfirmation),
		"Token":            farewell.With("Token", "another"),
		"SubscribeURL":     farewell.With("SubscribeURL", origin),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantVerdict(t, verifier, message.JSON(), snsverify.ErrSignature)
		})
	}
}

func TestVerifyRefusesWithoutFetching(t *testing.T) {
	t.Parallel()
	signed := notification().With("MessageId", "m1").With("Subject", "Order 7").Signed()
	prefixed := func(field string) []byte { return append([]byte("{"+field+","), signed.JSON()[1:]...) }
	for want, bodies := range map[error]map[string][]byte{
		snsverify.ErrMalformed: {
			"no body":                nil,
			"plain text":             []byte("paid"),
			"null":                   []byte("null"),
			"an array":               []byte("[]"),
			"a raw payload":          []byte(`{"order":7}`),
			"two messages":           bytes.Repeat(signed.JSON(), 2),
			"invalid UTF-8":          prefixed("\"x\":\"\xff\""),
			"an unknown type":        notification().With("Type", "Greeting").Signed().JSON(),
			"no MessageId":           notification().Without("MessageId").Signed().JSON(),
			"no time":                notification().With("Timestamp", "yesterday").Signed().JSON(),
			"a number for a string":  signed.With("SignatureVersion", 1).JSON(),
			"a repeated field":       prefixed(`"Message":"unpaid"`),
			"a repeat by escape":     prefixed(`"\u004dessage":"unpaid"`),
			"another case":           notification().Signed().With("subject", "unsigned").JSON(),
			"another case, Unicode":  notification().Signed().With("ſubject", "unsigned").JSON(),
			"Subject cut into an ID": signed.Without("Subject").With("MessageId", "m1\nSubject\nOrder 7").JSON(),
		},
		snsverify.ErrTopic: {
			"another account's topic": notification().With("TopicArn", "arn:aws:sns:eu-west-1:999999999999:orders").Signed().JSON(),
			"a longer name":           notification().With("TopicArn", snstest.Topic+"2").Signed().JSON(),
			"an unlisted confirmation": snstest.Confirmation(origin, snsverify.SubscriptionConfirmation).
				With("TopicArn", snstest.Topic+"2").Signed().JSON(),
		},
		snsverify.ErrSignature: {
			"version 3":      notification().With("SignatureVersion", "3").Signed().JSON(),
			"no version":     signed.Without("SignatureVersion").JSON(),
			"no signature":   notification().JSON(),
			"bad base64":     signed.With("Signature", "***").JSON(),
			"no certificate": signed.Without("SigningCertURL").JSON(),
		},
	} {
		for name, body := range bodies {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				hosts := &web{}
				wantVerdict(t, newVerifier(t, snsverify.Config{Transport: hosts}), body, want)
				hosts.wantFetched(t)
			})
		}
	}
}

func TestNewRefusesWhatIsNotATopic(t *testing.T) {
	t.Parallel()
	for _, arn := range []string{
		"", "orders", "*",
		"arn:aws:sns:eu-west-1:123456789012:*",
		"arn:aws:sqs:eu-west-1:123456789012:orders",
		"arn:aws:sns:s3-us-west-2:123456789012:orders",
		"arn:aws:sns::123456789012:orders",
		snstest.Topic + ":3c6297c1-subscription",
	} {
		if _, err := snsverify.New(t.Context(), snsverify.Config{Topics: []string{arn}}); err == nil {
			t.Errorf("New accepted %q", arn)
		}
	}
}

// Whatever verifies must read, to an ordinary JSON reader, as the one message that was signed.
func FuzzVerify(f *testing.F) {
	type reading struct{ Type, MessageID, TopicARN, Subject, Message, Timestamp string }
	signed := notification().With("MessageId", "m1").With("Subject", "Order 7").With("Message", "a\nMessageId\nb").Signed()
	var original reading
	if err := json.Unmarshal(signed.JSON(), &original); err != nil {
		f.Fatal(err)
	}
	f.Add(signed.JSON())
	f.Add(signed.With("message", "unpaid").JSON())
	f.Add(signed.Without("Subject").With("MessageId", "m1\nSubject\nOrder 7").JSON())
	f.Add(snstest.Confirmation(origin, snsverify.SubscriptionConfirmation).With("Signature", signed["Signature"]).JSON())

	f.Fuzz(func(t *testing.T, body []byte) {
		hosts := &web{answer: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Scheme+"://"+r.URL.Host != origin {
				t.Errorf("fetched %s", r.URL)
			}
			serveCertificate(w, r)
		}}
		if _, err := newVerifier(t, snsverify.Config{Transport: hosts}).Verify(t.Context(), body); err != nil {
			return
		}
		var got reading
		if err := json.Unmarshal(body, &got); err != nil || got != original {
			t.Errorf("verified a body that reads %+v, %v", got, err)
		}
	})
}
