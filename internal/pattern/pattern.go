// Package pattern matches the names of events and facts, such as "stripe:invoice.*".
package pattern

import (
	"errors"
	"regexp"
	"strings"

	"github.com/hookonce/hookonce/event"
)

// Pattern is "source:type", where * in the type stands for any text, or "*" for everything.
type Pattern struct {
	source   string
	literals []string // the text between the stars
}

var form = regexp.MustCompile(`^(?:([a-z][a-z0-9_-]*):[\w.*/\[\]-]+|\*:\*|\*)$`)

// Parse reads a pattern. Its error does not repeat text, which may be part of a secret.
func Parse(text string) (Pattern, error) {
	match := form.FindStringSubmatch(text)
	if match == nil {
		return Pattern{}, errors.New("a pattern is SOURCE:TYPE, as in stripe:invoice.* or sns:orders")
	}
	return Pattern{source: match[1], literals: strings.Split(text, "*")}, nil
}

// Source is the one source that the pattern can match, or "" if it matches every source.
func (p Pattern) Source() string { return p.source }

func (p Pattern) String() string { return strings.Join(p.literals, "*") }

// Match reports whether the whole name fits the pattern. The events of tasks and timers are a
// program's own business, so they fit only a pattern that names their source.
func (p Pattern) Match(name string) bool {
	if p.source == "" && (strings.HasPrefix(name, event.Task+":") || strings.HasPrefix(name, event.Timer+":")) {
		return false
	}
	rest, ok := strings.CutPrefix(name, p.literals[0])
	last := len(p.literals) - 1
	if !ok || last == 0 {
		return ok && rest == ""
	}
	for _, literal := range p.literals[1:last] {
		if _, rest, ok = strings.Cut(rest, literal); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p.literals[last])
}
