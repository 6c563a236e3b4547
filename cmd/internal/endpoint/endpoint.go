// Package endpoint finds, creates and updates the webhook endpoint through which Stripe reaches a stack.
package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/hookonce/hookonce/internal/loopback"
	"github.com/hookonce/hookonce/stripeapi"
)

const listPath = "/v1/webhook_endpoints"

// Endpoint is a webhook endpoint as Stripe has it.
type Endpoint struct {
	ID     string   `json:"id"`
	URL    string   `json:"url"`
	Status string   `json:"status"`
	Events []string `json:"enabled_events"`
	// Application is set on an endpoint for the events of connected accounts.
	Application string `json:"application"`
}

// Enabled reports whether Stripe sends the endpoint anything.
func (e Endpoint) Enabled() bool { return e.Status == "enabled" }

func (e Endpoint) path() string { return listPath + "/" + url.PathEscape(e.ID) }

// Find returns the endpoints that send the account's own events to the address, the enabled ones first.
func Find(ctx context.Context, stripe *stripeapi.Client, address string) ([]Endpoint, error) {
	var enabled, disabled []Endpoint
	for object, err := range stripe.List(ctx, listPath, nil) {
		var e Endpoint
		if err := cmp.Or(err, json.Unmarshal(object, &e)); err != nil {
			return nil, err
		}
		switch {
		case e.Application != "" || strings.TrimRight(e.URL, "/") != address:
		case e.Enabled():
			enabled = append(enabled, e)
		default:
			disabled = append(disabled, e)
		}
	}
	return append(enabled, disabled...), nil
}

// ErrNoURL means that Terraform has made no public function for the stack.
var ErrNoURL = errors.New("the stack has no function URL")

// Address returns the URL to which Stripe must post. It completes the one given, or else looks up the function URL
// that Terraform made.
func Address(ctx context.Context, cfg aws.Config, stack, given string) (string, error) {
	if given == "" {
		out, err := lambda.NewFromConfig(cfg).GetFunctionUrlConfig(ctx, &lambda.GetFunctionUrlConfigInput{FunctionName: new(stack + "-door")})
		if _, absent := errors.AsType[*types.ResourceNotFoundException](err); absent {
			return "", ErrNoURL
		} else if err != nil {
			return "", fmt.Errorf("look up the URL of the function %s-door: %w", stack, err)
		}
		given = aws.ToString(out.FunctionUrl)
	}
	u, err := url.Parse(given)
	if err != nil || u.Host == "" || u.User != nil || u.Fragment != "" || u.Scheme != "https" && (u.Scheme != "http" || !loopback.Is(u.Hostname())) {
		return "", errors.New("the URL must begin with https:// and hold no login, as in https://hooks.example.com/stripe")
	}
	u.Path = cmp.Or(strings.TrimRight(u.Path, "/"), "/stripe")
	return u.String(), nil
}
