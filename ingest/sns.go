package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/awsconf"
	"github.com/hookonce/hookonce/internal/snsverify"
)

// snsDoor takes the notifications of the listed topics, and confirms subscriptions to them.
type snsDoor struct {
	verifier *snsverify.Verifier
	client   *sns.Client
	log      *slog.Logger
}

func newSNSDoor(ctx context.Context, cfg Config) (Door, error) {
	client := sns.NewFromConfig(awsconf.Tune(cfg.AWS))
	verifier, err := snsverify.New(ctx, snsverify.Config{Topics: cfg.SNSTopics, Endpoint: client.Options().BaseEndpoint})
	if err != nil {
		return nil, fmt.Errorf("Config.SNSTopics: %w", err)
	}
	return snsDoor{verifier: verifier, client: client, log: cfg.Log}, nil
}

func (snsDoor) Source() string { return event.SNS }

func (d snsDoor) Verify(r *http.Request, body []byte) (event.Event, error) {
	if r.Header.Get("X-Amz-Sns-Rawdelivery") == "true" {
		return event.Event{}, badRequest("signature", errors.New("raw delivery has no signature; set the subscription's RawMessageDelivery to false"))
	}
	message, err := d.verifier.Verify(r.Context(), body)
	if err != nil {
		return event.Event{}, snsRefusal(err)
	}
	switch message.Type {
	case snsverify.SubscriptionConfirmation:
		return event.Event{}, d.confirm(r.Context(), message)
	case snsverify.UnsubscribeConfirmation:
		// Its token would subscribe again, against the will of whoever ended the subscription.
		d.log.Warn("unsubscribed", "topic", message.TopicARN)
		return event.Event{}, ErrIgnore
	}
	e, err := event.FromSNS(body)
	if err != nil {
		return event.Event{}, snsRefusal(err)
	}
	return e, nil
}

// confirm returns ErrIgnore once the subscription is confirmed, since the request holds no event.
func (d snsDoor) confirm(ctx context.Context, message snsverify.Message) error {
	_, err := d.client.ConfirmSubscription(ctx, &sns.ConfirmSubscriptionInput{
		TopicArn: &message.TopicARN,
		Token:    &message.Token,
		// Otherwise anyone who sees a notification can end the subscription through its UnsubscribeURL.
		AuthenticateOnUnsubscribe: aws.String("true"),
	}, func(o *sns.Options) { o.Region = message.Region })
	if _, invalid := errors.AsType[*types.InvalidParameterException](err); invalid {
		return &Refusal{http.StatusBadRequest, "malformed", "SNS refused the confirmation's token, which lasts two days; subscribe again", err}
	}
	if err != nil {
		return unavailable("the subscription is not confirmed: SNS is unavailable, or the role lacks sns:ConfirmSubscription on the topic", err)
	}
	d.log.Info("subscribed", "topic", message.TopicARN)
	return ErrIgnore
}

func snsRefusal(err error) *Refusal {
	switch {
	case errors.Is(err, snsverify.ErrUnavailable):
		return unavailable("the signing certificate cannot be fetched; send the message again", err)
	case errors.Is(err, snsverify.ErrTopic):
		return &Refusal{http.StatusForbidden, "topic", "the topic's ARN is not in HOOKONCE_SNS_TOPICS", err}
	case errors.Is(err, snsverify.ErrSignature):
		return badRequest("signature", err)
	default:
		return badRequest("malformed", err)
	}
}
