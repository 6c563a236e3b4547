package worker

import "time"

// Erased reports whether the event is about someone who was forgotten, and so has had its personal data removed.
func (t *Tx) Erased() bool { return t.tx.Claim.Erased }

// RestoredUntil is zero unless the table was restored from a backup. It is then the end of the time that the table
// forgot. Whatever fell due before it may have been sent, even if the records say that it was not.
func (t *Tx) RestoredUntil() time.Time { return t.tx.RestoredUntil() }
