package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pattern"
	"github.com/hookonce/hookonce/internal/table"
)

// Routes says where events and facts are sent. The zero value sends nothing.
type Routes struct {
	senders Senders
	routes  []route
}

type route struct {
	pattern pattern.Pattern
	// address is as it was given, with its credentials.
	address string
	target  Target
}

const maxAddress = 2048

// runOn finds the next route in a list that was joined with commas or semicolons.
var runOn = regexp.MustCompile(`[,;](?:$|(?:\*|[a-z][\w-]*:[\w.*/-]+)=)`)

// ParseRoutes reads PATTERN=ADDRESS entries, separated by white space. Its errors never repeat an address.
func (senders Senders) ParseRoutes(text string) (Routes, error) {
	r := Routes{senders: senders}
	for i, entry := range strings.Fields(text) {
		left, address, _ := strings.Cut(entry, "=")
		p, err := pattern.Parse(left)
		if err != nil {
			return Routes{}, fmt.Errorf("route %d is not PATTERN=URL or PATTERN=TOPIC-ARN: %w", i+1, err)
		}
		target, err := r.routable(address)
		if err != nil {
			return Routes{}, fmt.Errorf("route %d (%s): %w", i+1, p, err)
		}
		r.routes = append(r.routes, route{p, address, target})
	}
	for _, rt := range r.routes {
		if r.feeds(rt.address, rt.address, len(r.routes)) {
			return Routes{}, fmt.Errorf("topic %s would be fed its own messages: narrow the patterns that match %s", rt.address, topicEvent(rt.address))
		}
	}
	return r, nil
}

func (r Routes) routable(address string) (Target, error) {
	if runOn.MatchString(address) {
		return Target{}, errors.New("routes are separated by spaces or line breaks, not by commas")
	}
	_, target, err := r.senders.find(address)
	if err != nil || target.NoRoutes || len(address) > maxAddress {
		return Target{}, errors.New("the target must be an http:// or https:// URL, an SNS topic's ARN, or an address of a sender of your own")
	}
	target.Address = cmp.Or(target.Address, table.WithoutCredentials(address))
	return target, nil
}

// topicEvent is the name under which a topic's messages come back, and empty for other addresses.
func topicEvent(address string) string {
	if parts := strings.Split(address, ":"); len(parts) == 6 && parts[0] == "arn" && parts[2] == event.SNS {
		return event.SNS + ":" + parts[5]
	}
	return ""
}

// feeds reports whether messages of one topic reach another within so many hops.
func (r Routes) feeds(from, to string, hops int) bool {
	name := topicEvent(from)
	return hops > 0 && name != "" &&
		slices.ContainsFunc(r.Matching(name), func(d Destination) bool { return d.Address == to || r.feeds(d.Address, to, hops-1) })
}

// Patterns lists the patterns of all routes.
func (r Routes) Patterns() (patterns []pattern.Pattern) {
	for _, rt := range r.routes {
		patterns = append(patterns, rt.pattern)
	}
	return patterns
}

// Check returns an error for a route that can match neither an event of the sources nor one of the facts.
func (r Routes) Check(sources, facts []string) error {
	for _, rt := range r.routes {
		if source := rt.pattern.Source(); source != "" && !slices.Contains(sources, source) && !slices.ContainsFunc(facts, rt.pattern.Match) {
			return fmt.Errorf("nothing can match %s: the sources are [%s], and the facts declared with Mux.Emits are [%s]",
				rt.pattern, strings.Join(sources, " "), strings.Join(facts, " "))
		}
	}
	return nil
}

// Usable returns an error if this process lacks a setting that a route's sender needs.
func (r Routes) Usable() error {
	for _, rt := range r.routes {
		if rt.target.Unusable != nil {
			return rt.target.Unusable
		}
	}
	return nil
}

// Destination is what the table may know of where an effect goes.
type Destination struct {
	// Address has no credentials. Route says which route has them, if there are any.
	Address, Route string
	Lane           string
	AtMostOnce     bool
}

// ownPrefix begins the types of the events that hookonce makes itself, to test a stack or to
// correct its books. No receiver gets them.
const ownPrefix = "hookonce."

// soleRoute stands for the one route to an address, whatever its credentials are by now.
const soleRoute = "*"

// Matching lists, once each, where an event or fact of that name goes.
func (r Routes) Matching(name string) (destinations []Destination) {
	if _, kind, _ := strings.Cut(name, ":"); strings.HasPrefix(kind, ownPrefix) {
		return nil
	}
	for _, rt := range r.routes {
		if rt.pattern.Receives(name) {
			if d := r.destination(rt); !slices.Contains(destinations, d) {
				destinations = append(destinations, d)
			}
		}
	}
	return destinations
}

func (r Routes) destination(rt route) Destination {
	d := Destination{Address: rt.target.Address, Lane: rt.target.Lane, AtMostOnce: !rt.target.Idempotent}
	switch {
	case !hasCredentials(rt.address, rt.target):
	case len(r.addresses(d.Address, "")) == 1:
		d.Route = soleRoute
	default:
		d.Route = fingerprint(rt.address)
	}
	return d
}

func hasCredentials(address string, target Target) bool { return address != target.Address }

// fingerprint tells apart routes that differ only in their credentials. It is too short to confirm a guess at them.
func fingerprint(address string) string {
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:3])
}

// addresses lists, once each, the whole addresses of the routes to a target: all, or those that match a name.
func (r Routes) addresses(target, name string) (whole []string) {
	for _, rt := range r.routes {
		if rt.target.Address == target && (name == "" || rt.pattern.Match(name)) && !slices.Contains(whole, rt.address) {
			whole = append(whole, rt.address)
		}
	}
	return whole
}

// Named returns the destination that an operator means by an address. It refuses credentials that
// no route has, since no worker could look them up.
func (r Routes) Named(address string) (Destination, error) {
	target, err := r.routable(address)
	if err != nil {
		return Destination{}, err
	}
	if hasCredentials(address, target) && !slices.Contains(r.addresses(target.Address, ""), address) {
		return Destination{}, errors.New("the table never holds a login or a query, and no route has these: add the address to the routes, here and for the workers")
	}
	return r.destination(route{address: address, target: target}), nil
}

// Direct returns the destination of an address that handlers name themselves, such as a recipient's.
func (r Routes) Direct(address string) (Destination, error) {
	_, target, err := r.senders.find(address)
	return Destination{Address: address, Lane: target.Lane, AtMostOnce: !target.Idempotent}, err
}

// resolve returns the address, with its present credentials, that an effect goes to.
func (r Routes) resolve(e table.Effect) (string, error) {
	candidates := r.addresses(e.Address, "")
	if e.Route == "" && (len(candidates) != 1 || slices.Contains(candidates, e.Address)) {
		return e.Address, nil
	}
	if e.Route != "" && e.Route != soleRoute {
		candidates = slices.DeleteFunc(candidates, func(address string) bool { return fingerprint(address) != e.Route })
	} else if len(candidates) > 1 {
		candidates = r.addresses(e.Address, e.Type)
	}
	if len(candidates) != 1 {
		return "", errors.New("the route with this target's login and query is gone, or cannot be told from another: restore it, or use `effects retry --to`")
	}
	return candidates[0], nil
}

// Send delivers one message along a route at once, for a command that stores no effect.
func (r Routes) Send(ctx context.Context, to Destination, m Message) (err error) {
	if m.Address, err = r.resolve(to.Redirect(table.Effect{Type: m.Type})); err != nil {
		return err
	}
	s, target, err := r.senders.find(m.Address)
	if err = cmp.Or(err, target.Unusable); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(target.Timeout, SendTimeout))
	defer cancel()
	return s.send(ctx, m)
}

// Scrub takes the login and query out of an effect of format 1, if exactly one route can supply them.
func (r Routes) Scrub(e table.Effect) (scrubbed table.Effect, changed bool) {
	target := e.Target()
	if target == e.Address {
		return e, false
	}
	candidates := r.addresses(target, "")
	if slices.Contains(candidates, e.Address) {
		candidates = []string{e.Address}
	}
	if len(candidates) != 1 {
		return e, false
	}
	d, err := r.Named(candidates[0])
	if err != nil {
		return e, false
	}
	return d.Redirect(e), true
}
