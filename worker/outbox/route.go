package outbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/pattern"
	"github.com/hookonce/hookonce/internal/table"
)

// maxCopied is the largest packed event that an effect carries itself. A larger one stays in the
// payload, so that every state write stays cheap and any number of routes fits one transaction.
const maxCopied = 16 << 10

// Routes says where events and facts are sent. The zero value sends nothing.
type Routes struct{ routes []route }

type route struct {
	pattern pattern.Pattern
	address string
}

// ParseRoutes reads PATTERN=URL and PATTERN=TOPIC-ARN entries, separated by white space. Its errors
// never repeat a URL.
func ParseRoutes(text string) (Routes, error) {
	var r Routes
	for i, entry := range strings.Fields(text) {
		left, address, _ := strings.Cut(entry, "=")
		p, err := pattern.Parse(left)
		if err != nil {
			return Routes{}, fmt.Errorf("route %d is not PATTERN=URL or PATTERN=TOPIC-ARN: %w", i+1, err)
		}
		if err := CheckAddress(address); err != nil {
			return Routes{}, fmt.Errorf("route %d (%s): %w", i+1, p, err)
		}
		r.routes = append(r.routes, route{p, address})
	}
	for _, rt := range r.routes {
		if r.feeds(rt.address, rt.address, len(r.routes)) {
			return Routes{}, fmt.Errorf("topic %s would be fed its own messages: narrow the patterns that match sns:%s",
				rt.address, topicName(rt.address))
		}
	}
	return r, nil
}

var (
	topicForm = regexp.MustCompile(`^arn:[a-z-]+:sns:[a-z0-9-]+:\d{12}:[\w-]{1,256}(\.fifo)?$`)
	// runOn finds the next route in a list that was joined with commas or semicolons.
	runOn = regexp.MustCompile(`[,;](?:$|(?:\*|[a-z][\w-]*:[\w.*-]+)=)`)
)

const maxAddress = 2048

// CheckAddress returns an error unless address is an HTTP URL or an SNS topic's ARN.
func CheckAddress(address string) error {
	if runOn.MatchString(address) {
		return errors.New("routes are separated by spaces or line breaks, not by commas")
	}
	if topicForm.MatchString(address) {
		return nil
	}
	if u, err := url.Parse(address); err != nil || u.Hostname() == "" || !isHTTP(address) || len(address) > maxAddress {
		return errors.New("the target must be an http:// or https:// URL, or an SNS topic's ARN")
	}
	return nil
}

func isHTTP(address string) bool {
	return strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")
}

func topicName(arn string) string { return arn[strings.LastIndexByte(arn, ':')+1:] }

// feeds reports whether messages of one topic reach another within so many hops.
func (r Routes) feeds(from, to string, hops int) bool {
	if hops == 0 || isHTTP(from) {
		return false
	}
	fed := r.Addresses(event.SNS + ":" + topicName(from))
	return slices.ContainsFunc(fed, func(address string) bool { return address == to || r.feeds(address, to, hops-1) })
}

// Addresses lists, once each, where an event or fact of that name goes.
func (r Routes) Addresses(name string) (addresses []string) {
	for _, rt := range r.routes {
		if rt.pattern.Match(name) && !slices.Contains(addresses, rt.address) {
			addresses = append(addresses, rt.address)
		}
	}
	return addresses
}

// Check returns an error for a route that can match neither an event nor one of the facts.
func (r Routes) Check(sources, facts []string) error {
	for _, rt := range r.routes {
		if source := rt.pattern.Source(); source != "" && !slices.Contains(sources, source) && !slices.ContainsFunc(facts, rt.pattern.Match) {
			return fmt.Errorf("nothing can match %s: the sources are stripe, sns and sqs, and the facts declared with Mux.Emits are [%s]",
				rt.pattern, strings.Join(facts, " "))
		}
	}
	return nil
}

// Forward returns the effects that send e, byte for byte, along the routes that match it.
func (r Routes) Forward(e event.Event) (effects []Effect) {
	addresses := r.Addresses(e.Name())
	if len(addresses) == 0 {
		return nil
	}
	body := pack.Pack(e.Body)
	if len(body) > maxCopied {
		body = nil
	}
	for _, address := range addresses {
		effect := next(effects, e, e.Name(), address)
		effect.Body = body
		effects = append(effects, effect)
	}
	return effects
}

// NewEffect returns the effect that sends a fact or an email of e, after its earlier ones. Body
// is given the idempotency key.
func NewEffect(earlier []Effect, e event.Event, kind, address string, body func(id string) ([]byte, error)) (Effect, error) {
	effect := next(earlier, e, kind, address)
	content, err := body(effect.ID)
	if err != nil {
		return Effect{}, err
	}
	if effect.Body = pack.Pack(content); len(effect.Body) > pack.MaxStored || len(content) > pack.MaxUnpacked {
		return Effect{}, fmt.Errorf("%s of %d bytes is too large to store", kind, len(content))
	}
	return effect, nil
}

// effectID is the idempotency key. It follows from the target without credentials and query, so
// that a replay after a token has been rotated is still known for a repeat.
func effectID(e Effect, ordinal int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s#%d\n%s", e.Event, e.Type, ordinal, e.Target()))
	return "fx_" + hex.EncodeToString(sum[:16])
}

// next numbers an effect after those of the event's earlier ones that have its type and target.
func next(earlier []Effect, e event.Event, kind, address string) Effect {
	effect := Effect{Event: e.Key(), Type: kind, Address: address}
	for ordinal := 0; effect.ID == "" || slices.ContainsFunc(earlier, func(other Effect) bool { return other.ID == effect.ID }); ordinal++ {
		effect.ID = effectID(effect, ordinal)
	}
	return effect
}

// Effect is an email, an HTTP call or an SNS message that a committed event owes.
type Effect = table.Effect
