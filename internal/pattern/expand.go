package pattern

import (
	"slices"
	"strings"
)

// StripeTypes returns the types of Stripe's events that the pattern asks for. That is "*" if it takes them all, the
// type itself if it names one, and otherwise the snapshot types that it matches among those this release knows.
func (p Pattern) StripeTypes() []string {
	eventType, ofStripe := strings.CutPrefix(p.String(), "stripe:")
	switch {
	case p.source == "":
		return []string{"*"}
	case !ofStripe:
		return nil
	case eventType == "*" || len(p.literals) == 1:
		return []string{eventType}
	default:
		return slices.DeleteFunc(strings.Fields(stripeTypes), func(known string) bool { return !p.Match("stripe:" + known) })
	}
}
