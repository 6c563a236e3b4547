package table

import (
	"context"
	"strings"
	"time"
)

// The states of a claimed event. An operator can also make a failed one Dismissed.
const (
	Applied   = "applied"
	Unhandled = "unhandled"
	Failed    = "failed"
	// Retrying is an event whose handlers have failed, and whose message is still on its queue.
	Retrying = "retrying"
)

// Claim says that an event has been dealt with. It never expires.
type Claim struct {
	Key   string
	Type  string
	State string
	Error string
	// Attempt is unique to the transaction that wrote the claim.
	Attempt string
	// Time is the event's own; Claimed is when the claim was written.
	Time, Claimed time.Time
	// Effects are the IDs of the event's effects.
	Effects []string
	// Failures counts the runs of the handlers that have failed, and FailingFor is how long they
	// have been failing. Time in which the handlers could not be run is not counted.
	Failures   int
	FailingFor time.Duration
	// About is zero for an event that is not Stripe's.
	About About
	// Erased marks an event of someone who was forgotten. Its payload is gone, or holds no personal data.
	Erased bool
}

// KeepsPayload reports whether the event may yet be applied, so that its payload must not expire.
func (c Claim) KeepsPayload() bool { return c.State == Failed || c.State == Retrying }

const claimPrefix = "claim#"

// Claim returns nil if the event with that key has not been claimed.
func (t *Table) Claim(ctx context.Context, key string) (*Claim, error) {
	if err := checkID("an event's key", key); err != nil {
		return nil, err
	}
	it, err := t.get(ctx, claimPrefix+key)
	if it == nil || err != nil {
		return nil, err
	}
	return new(readClaim(it)), nil
}

func readClaim(it item) Claim {
	return Claim{
		Key:     strings.TrimPrefix(text(it, "pk"), claimPrefix),
		Type:    text(it, "type"),
		State:   text(it, "state"),
		Error:   text(it, "error"),
		Attempt: text(it, "attempt"),
		Time:    instant(it, "time"),
		Claimed: instant(it, "claimed"),
		Effects: strings.Fields(text(it, "effects")),

		Failures:   int(number(it, "failures")),
		FailingFor: time.Duration(number(it, "failing")) * time.Millisecond,
		About:      readAbout(it),
		Erased:     flag(it, "erased"),
	}
}

// PutClaim writes c if the event has no claim, or else if its claim is still that of the attempt replaced.
func (t *Table) PutClaim(c Claim, replaced string) Write {
	it := newItem(claimPrefix + c.Key)
	it["type"], it["state"], it["attempt"] = str(c.Type), str(c.State), str(c.Attempt)
	it["time"], it["claimed"] = millis(c.Time), millis(c.Claimed)
	setError(it, c.Error)
	setText(it, "effects", strings.Join(c.Effects, " "))
	setAbout(it, c.About)
	setFlag(it, "erased", c.Erased)
	if c.Failures > 0 {
		it["failures"], it["failing"] = num(int64(c.Failures)), num(c.FailingFor.Milliseconds())
	}
	if replaced == "" {
		return t.putIf(it, absent)
	}
	return t.putIf(it, equals("attempt", str(replaced)))
}
