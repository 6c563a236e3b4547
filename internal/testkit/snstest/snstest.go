// Package snstest signs messages as SNS does, for tests.
package snstest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha1" //nolint:gosec // Signature version 1 is SHA-1.
	_ "crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"sync"
	"time"
)

// What the messages made here have in common.
const (
	Topic           = "arn:aws:sns:eu-west-1:123456789012:orders"
	CertificatePath = "/SimpleNotificationService-0123456789abcdef.pem"
	Token           = "token"
)

var key = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

// Certificate returns the signing key's certificate as PEM. It is valid during
// 2026, and like those of AWS it names no region.
func Certificate() []byte {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "sns.amazonaws.com"},
		NotBefore: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key().Public(), key()))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// Message holds the fields of an SNS message.
type Message map[string]any

// Notification returns an unsigned notification whose certificate is at origin.
func Notification(origin, text string) Message {
	return Message{
		"Type":             "Notification",
		"MessageId":        rand.Text(),
		"TopicArn":         Topic,
		"Message":          text,
		"Timestamp":        "2026-06-02T10:00:00.123Z",
		"SignatureVersion": "1",
		"SigningCertURL":   origin + CertificatePath,
	}
}

// Confirmation returns an unsigned SubscriptionConfirmation or UnsubscribeConfirmation.
func Confirmation(origin, messageType string) Message {
	return Notification(origin, "Confirm this.").With("Type", messageType).With("Token", Token).With("SubscribeURL", origin+"/subscribe")
}

// With returns a copy with one field set.
func (m Message) With(name string, value any) Message {
	changed := maps.Clone(m)
	changed[name] = value
	return changed
}

// Without returns a copy that lacks one field.
func (m Message) Without(name string) Message {
	changed := maps.Clone(m)
	delete(changed, name)
	return changed
}

// Signed returns a copy with a signature of the message's SignatureVersion.
func (m Message) Signed() Message {
	hash := crypto.SHA1
	if m["SignatureVersion"] == "2" {
		hash = crypto.SHA256
	}
	var text []byte
	for _, name := range []string{"Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"} {
		if value, ok := m[name].(string); ok {
			text = fmt.Appendln(fmt.Appendln(text, name), value)
		}
	}
	digest := hash.New()
	digest.Write(text)
	return m.With("Signature", must(rsa.SignPKCS1v15(nil, key(), hash, digest.Sum(nil))))
}

// JSON returns the message as a request's body.
func (m Message) JSON() []byte { return must(json.Marshal(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
