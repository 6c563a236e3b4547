package delivery

import (
	"cmp"
	"context"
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

// Direct returns the destination of an address that handlers name themselves, such as a recipient's.
func (r Routes) Direct(address string) (Destination, error) {
	_, target, err := r.senders.find(address)
	return Destination{Address: address, Lane: target.Lane, AtMostOnce: !target.Idempotent}, err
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
