package cli

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/ingest"
)

type doorSettings struct {
	sharedSettings
	SNSTopics string `name:"sns-topics" env:"HOOKONCE_SNS_TOPICS" field:"SNSTopics" placeholder:"ARNS" help:"The topics that may post to /sns, with commas between them."`
}

// devSecret is what `dev` takes and `send` uses when no secret is given. It is public.
const devSecret = "whsec_hookonce_dev" //nolint:gosec // refused wherever it could matter

// devSources are the sources that `dev` takes and `send` uses when none are given. Their secrets are public.
const devSources = "sample-standard=standard:whsec_aG9va29uY2VfZGV2 sample-github=github:hookonce_dev sample-shopify=shopify:hookonce_dev"

// given reports whether the settings open any door.
func (s doorSettings) given() bool { return s.StripeWebhookSecret+s.SNSTopics+s.Sources != "" }

func (s doorSettings) config(cfg aws.Config, name string) (ingest.Config, error) {
	testMode, err := s.testMode()
	if err == nil && !testMode && strings.Contains(s.StripeWebhookSecret, devSecret) {
		err = errors.New("STRIPE_WEBHOOK_SECRET: the secret of `dev` is public, and cannot guard a live stack")
	}
	if err == nil && !testMode && slices.ContainsFunc(strings.Fields(devSources), func(entry string) bool {
		_, schemeAndSecret, _ := strings.Cut(entry, "=")
		return strings.Contains(s.Sources, schemeAndSecret)
	}) {
		err = errors.New("HOOKONCE_SOURCES: the secrets of `dev` are public, and cannot guard a live stack")
	}
	topics := strings.FieldsFunc(s.SNSTopics, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return ingest.Config{
		AWS: cfg, Name: name, StripeSecret: s.StripeWebhookSecret, StripeTestMode: testMode, SNSTopics: topics, Sources: s.Sources,
	}, err
}
