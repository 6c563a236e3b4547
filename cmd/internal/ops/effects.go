package ops

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hookonce/hookonce/internal/table"
)

// EffectStates lists the states of an effect, those that wait for an operator first.
var EffectStates = []string{table.Uncertain, table.Dead, table.Pending, table.Sent, table.Dismissed}

// Effect is an effect as an operator sees it, without a URL's credentials and query.
type Effect struct {
	ID       string    `json:"id"`
	State    string    `json:"state"`
	Target   string    `json:"target"`
	Type     string    `json:"type"`
	Event    string    `json:"event"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error,omitempty"`
	Created  time.Time `json:"created"`
	// Due is the next attempt of a pending effect, and Ended is when any other stopped being pending.
	Due   time.Time `json:"due,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	About
}

func viewEffect(e table.Effect) Effect {
	view := Effect{
		ID: e.ID, State: e.State, Target: e.Target(), Type: e.Type, Event: e.Event,
		Attempts: e.Attempts, Error: e.Error, Created: e.Created, Ended: e.Due,
	}
	if e.State == table.Pending {
		view.Due, view.Ended = e.Due, time.Time{}
	}
	return view
}

// IsEmail tells the effects that must not be repeated from those that may be.
func (e Effect) IsEmail() bool { return strings.HasPrefix(e.Target, table.Mailto) }

// MayHaveArrived is true of an email that a retry could double.
func (e Effect) MayHaveArrived() bool {
	return e.IsEmail() && e.State != table.Pending && e.State != table.Dead
}

// AnyEmail is the target that stands for every recipient, as it does in the log.
const AnyEmail = "email"

// EffectFilter picks effects. Its zero value picks all.
type EffectFilter struct {
	States []string
	// Target is a URL, a topic's ARN, an email address with or without mailto:, or AnyEmail.
	Target string
	// Since and Until bound the time at which the effect was created.
	Since, Until time.Time
}

// ParseTarget returns the form of a target that effects have. Its error does not repeat the text,
// which may hold credentials.
func ParseTarget(text string) (string, error) {
	switch text = strings.TrimSpace(text); {
	case text == "" || text == AnyEmail || strings.HasPrefix(text, table.Mailto) || strings.HasPrefix(text, "arn:"):
		return text, nil
	case strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://"):
		return table.Effect{Address: text}.Target(), nil
	case strings.Contains(text, "@"):
		return table.Mailto + text, nil
	default:
		return "", errors.New(`a target is an email address, a whole URL, a topic's ARN, or "email" for every recipient`)
	}
}

func (f EffectFilter) matches(e table.Effect) bool {
	return slices.Contains(f.States, e.State) &&
		(f.Target == "" || f.Target == AnyEmail && e.Lane == table.MailLane || strings.EqualFold(f.Target, e.Target())) &&
		!e.Created.Before(f.Since) && (f.Until.IsZero() || e.Created.Before(f.Until))
}

// Effects lists one target's effects newest first, and otherwise goes state by state.
func (s *Stack) Effects(ctx context.Context, f EffectFilter) iter.Seq2[Effect, error] {
	return func(yield func(Effect, error) bool) {
		var err error
		if f.Target, err = ParseTarget(f.Target); err != nil {
			yield(Effect{}, err)
			return
		}
		if len(f.States) == 0 {
			f.States = EffectStates
		}
		// An effect can move on to another list while they are read, and the index can lag behind it.
		seen := map[string]bool{}
		for _, l := range s.listsFor(ctx, f) {
			for e, err := range l.effects {
				if err != nil {
					yield(Effect{}, err)
					return
				}
				if l.newestFirst && e.Created.Before(f.Since) {
					break
				}
				if f.matches(e) && !seen[e.ID] {
					if seen[e.ID] = true; !yield(viewEffect(e), nil) {
						return
					}
				}
			}
		}
	}
}

type effectList struct {
	effects     iter.Seq2[table.Effect, error]
	newestFirst bool
}

// listsFor picks the lists to read. Only a recipient has a list of its own.
func (s *Stack) listsFor(ctx context.Context, f EffectFilter) (lists []effectList) {
	if strings.HasPrefix(f.Target, table.Mailto) {
		return []effectList{{s.table.EffectsTo(ctx, f.Target), true}}
	}
	for _, state := range distinct(f.States) {
		lists = append(lists, effectList{s.table.Effects(ctx, state), state != table.Pending})
	}
	return lists
}

// effect returns nil if there is none with that ID.
func (s *Stack) effect(ctx context.Context, id string) (*table.Effect, error) {
	if !plausible(id) {
		return nil, nil
	}
	return s.table.Effect(ctx, id)
}

const unknownEffect = "a sent or dismissed effect is kept for 30 days"

// Effect returns one effect and what it sends, which is nil if that has expired.
func (s *Stack) Effect(ctx context.Context, id string) (Effect, Payload, error) {
	e, err := s.effect(ctx, id)
	if err != nil {
		return Effect{}, nil, err
	}
	if e == nil {
		return Effect{}, nil, fmt.Errorf("effect %s %w; %s", id, ErrNotFound, unknownEffect)
	}
	body, err := s.table.Body(ctx, *e)
	if errors.Is(err, table.ErrNoPayload) {
		err = nil
	}
	return viewEffect(*e), body, err
}
