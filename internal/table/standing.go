package table

import (
	"context"
	"strings"
	"time"
)

// Standing is what must be known before an event is applied.
type Standing struct {
	// Claim is nil if the event has not been claimed.
	Claim   *Claim
	Restore Restore
	// Forgotten has the time of erasure for each of the event's IDs that has one.
	Forgotten map[string]time.Time
}

// Standing reads it in one call, for an event that is about Stripe's objects with these IDs.
func (t *Table) Standing(ctx context.Context, key string, ids ...string) (Standing, error) {
	if err := checkID("an event's key", key); err != nil {
		return Standing{}, err
	}
	pks := []string{claimPrefix + key, restoreKey}
	for _, id := range ids {
		pks = append(pks, forgottenPrefix+id)
	}
	items, err := t.reads.DoAll(ctx, pks...)
	if err != nil {
		return Standing{}, err
	}
	s := Standing{Restore: readRestore(items[1]), Forgotten: map[string]time.Time{}}
	if items[0] != nil {
		s.Claim = new(readClaim(items[0]))
	}
	for _, it := range items[2:] {
		if it != nil {
			s.Forgotten[strings.TrimPrefix(text(it, "pk"), forgottenPrefix)] = instant(it, "time")
		}
	}
	return s, nil
}

// Restore describes the last time that the table was restored from a backup. It is zero if it never was.
type Restore struct {
	// Backup is the moment that the table went back to. Any event from before Until may have been applied and lost.
	Backup, Until time.Time
	// Began is when the table was put in service again.
	Began time.Time
	// Unfinished says that the lost events have not all been booked again.
	Unfinished bool
}

const restoreKey = "stack#restore"

// Restore returns what PutRestore stored.
func (t *Table) Restore(ctx context.Context) (Restore, error) {
	it, err := t.get(ctx, restoreKey)
	return readRestore(it), err
}

func readRestore(it item) Restore {
	if it == nil {
		return Restore{}
	}
	return Restore{Backup: instant(it, "backup"), Until: instant(it, "until"), Began: instant(it, "began"), Unfinished: flag(it, "unfinished")}
}

// PutRestore takes effect with each worker's next event.
func (t *Table) PutRestore(r Restore) Write {
	it := newItem(restoreKey)
	it["backup"], it["until"], it["began"] = millis(r.Backup), millis(r.Until), millis(r.Began)
	setFlag(it, "unfinished", r.Unfinished)
	return t.putIf(it, condition{})
}
