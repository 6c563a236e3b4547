// Package outbox holds the senders, which deliver the effects that events have committed.
//
// Email, HTTP and SNS are built in, and a program only fills in a [Config] for them. To deliver
// somewhere else, write a [Sender], register it with Mux.Sender of package worker, and name its
// addresses in routes.
package outbox

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Config says where effects go. Routes, SigningSecret and MailURL may each be "ssm:/path".
type Config struct {
	// Routes are PATTERN=ADDRESS entries, separated by white space. An address is a URL, an SNS
	// topic's ARN, or one that a sender of your own takes. Routes are read once.
	Routes string
	// SigningSecret signs HTTP calls, and an HTTP route requires it. It is "whsec_" and 24 to 64
	// bytes in base64. During a rotation, give several with commas between them.
	SigningSecret string
	// WrapTransport, if set, wraps the transport of routed HTTP calls.
	WrapTransport func(http.RoundTripper) http.RoundTripper

	// MailURL is smtp://, smtps://, ses:// or resend://. Empty means no mail.
	MailURL string
	// MailFrom is the sender, as in "Shop <billing@example.com>". MailURL requires it.
	MailFrom string
	// MailReplyTo is the bare address that replies to billing's emails go to. The default is the sender.
	MailReplyTo string
	// SESConfigurationSet, if set, is named in each call to SES, which then reports what became of the email.
	SESConfigurationSet string
	// ResendBaseURL moves Resend's API. Plain HTTP is allowed on loopback only.
	ResendBaseURL string
}

// Senders returns the built-in senders. It checks the configuration, and makes no call.
func Senders(awsConfig aws.Config, cfg Config) ([]Sender, error) {
	calls, err := newHTTPSender(awsConfig, cfg)
	if err != nil {
		return nil, err
	}
	mail, err := newMailSender(awsConfig, cfg)
	if err != nil {
		return nil, err
	}
	return []Sender{mail, calls, newSNSSender(awsConfig)}, nil
}
