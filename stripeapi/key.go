package stripeapi

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// ErrOtherAccount is the refusal of a key whose account lacks an object that it should have.
var ErrOtherAccount error = keyError("the API key is of another Stripe account")

// keyError refuses a key without quoting it.
type keyError string

func (e keyError) Error() string { return string(e) }

var keyForm = regexp.MustCompile(`^[rs]k_(live|test)_\w+$`)

func checkKey(key string, testMode bool) error {
	const want = "; give a restricted key, which begins with rk_live_ or rk_test_"
	match := keyForm.FindStringSubmatch(key)
	switch {
	case key == "":
		return keyError("not set" + want)
	case strings.HasPrefix(key, "whsec_"):
		return keyError("this is a webhook's signing secret" + want)
	case strings.HasPrefix(key, "pk_"):
		return keyError("this is a publishable key, which can read nothing" + want)
	case match == nil:
		return keyError("this is not an API key, or it has quotes or spaces" + want)
	case match[1] == "live" && testMode:
		return keyError("this is a live key, but the stack is in test mode; give a test key")
	case match[1] == "test" && !testMode:
		return keyError("this is a test key, but the stack is live; give a live key, or put the stack in test mode")
	default:
		return nil
	}
}

// CheckAccount makes sure that the key is of the account that has the object at path, such as the event or the invoice
// at hand. Otherwise it returns [ErrOtherAccount]. After one success it asks nothing until the key changes.
//
// Call it before reading a price or a product. Their IDs can be chosen, so another account may have the same ones.
func (c *Client) CheckAccount(ctx context.Context, path string) error {
	key, err := c.transport.key.Get(ctx)
	if err != nil {
		return err
	}
	if checked := c.transport.checkedKey.Load(); checked != nil && *checked == key {
		return nil
	}
	switch _, err := c.Get(ctx, path, nil); {
	case NotFound(err):
		return fmt.Errorf("%w, which has no %s", ErrOtherAccount, path)
	case err != nil:
		return err
	}
	c.transport.checkedKey.Store(&key)
	return nil
}

func isKeyError(err error) bool {
	_, ok := errors.AsType[keyError](err)
	return ok
}
