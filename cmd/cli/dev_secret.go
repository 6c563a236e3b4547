package cli

import (
	"errors"
	"strings"
)

// devSigningSecret signs dev's routed calls unless another is set. It is fixed, so that a receiver is configured once.
const devSigningSecret = "whsec_aG9va29uY2UtZGV2LWlzLW5vdC1hLXNlY3JldC0wMQ==" //nolint:gosec // public, and refused outside dev

// refuseDevSecret keeps a secret that was copied from dev out of a real stack, whose calls anyone could then forge.
func (s signingSettings) refuseDevSecret() error {
	if strings.Contains(s.SigningSecret, devSigningSecret) {
		return errors.New("HOOKONCE_SIGNING_SECRET: the secret of `dev` is public; make your own with: echo whsec_$(openssl rand -base64 32)")
	}
	return nil
}
