package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"

	"github.com/hookonce/hookonce/internal/awsconf"
)

type sesClient struct {
	client           *sesv2.Client
	configurationSet *string
	credentials      aws.CredentialsProvider
}

func newSESClient(cfg aws.Config, configurationSet string) *sesClient {
	// On a pooled connection that had died, an email that never left would count as uncertain.
	cfg = awsconf.Tune(cfg, func(t *http.Transport) { t.DisableKeepAlives = true })
	// SES has no idempotency token, so a retry by the SDK could be a second email.
	client := sesv2.NewFromConfig(cfg, func(o *sesv2.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 })
	c := &sesClient{client: client, credentials: client.Options().Credentials}
	if configurationSet != "" {
		c.configurationSet = &configurationSet
	}
	return c
}

func (s *sesClient) send(ctx context.Context, region, id, to string, message []byte) error {
	// Fetched ahead, so that a failure here is known not to have sent anything.
	if _, err := s.credentials.Retrieve(ctx); err != nil {
		return Unavailable(err)
	}
	ctx, err := Lease(ctx, 0)
	if err != nil {
		return err
	}
	ctx, neverConnected := traceConnection(ctx)
	// FromEmailAddress stays unset, since it would replace the message's own From and drop the name.
	_, err = s.client.SendEmail(ctx, &sesv2.SendEmailInput{
		ConfigurationSetName: s.configurationSet,
		Destination:          &types.Destination{ToAddresses: []string{to}},
		Content:              &types.EmailContent{Raw: &types.RawMessage{Data: message}},
		EmailTags:            []types.MessageTag{{Name: aws.String("hookonce-effect"), Value: &id}},
	}, func(o *sesv2.Options) { o.Region = cmp.Or(region, o.Region) })

	status := 0
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = reply.HTTPStatusCode()
	}
	_, rejected := errors.AsType[*types.MessageRejected](err)
	_, malformed := errors.AsType[*types.BadRequestException](err)
	switch {
	case err == nil:
		return nil
	case (rejected || malformed) && !accountFault.MatchString(err.Error()):
		return Permanent(err)
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError, neverConnected():
		return Unavailable(err)
	default:
		return Uncertain(fmt.Errorf("SES may have taken the message: %w", err))
	}
}
