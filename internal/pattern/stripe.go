package pattern

import (
	_ "embed"
	"log/slog"
	"regexp"
	"strings"
)

// stripeTypes are the snapshot event types that Stripe's API has had up to 2026.
//
//go:embed stripe_types.txt
var stripeTypes string

var unlisted = regexp.MustCompile(`^stripe:(v1|v2|hookonce)\.`)

// WarnIfMistyped logs a pattern that matches none of Stripe's event types. It cannot be refused,
// since Stripe keeps adding types. Thin events, whose types begin with a version, and hookonce's own are not checked.
func (p Pattern) WarnIfMistyped(log *slog.Logger) {
	if p.source != "stripe" || unlisted.MatchString(p.literals[0]) {
		return
	}
	for eventType := range strings.FieldsSeq(stripeTypes) {
		if p.Match("stripe:" + eventType) {
			return
		}
	}
	log.Warn("pattern matches no Stripe event type that this release knows; check its spelling", "pattern", p.String())
}
