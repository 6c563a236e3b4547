package worker

// KindAlert is the kind of the records that Tx.Alert keeps. Operators see them in `status`, in the
// console and through an alarm.
const KindAlert = "hookonce.alert"

// Alert is something that waits for an operator although its event was applied.
type Alert struct {
	Message string `json:"message"`
	// Event is the key of the event that raised it.
	Event string `json:"event"`
}

// Alert raises an alert under an ID of your choice, or replaces the one that has it. The message
// says what is wrong and what to do. Keep personal data out of it.
func (t *Tx) Alert(id, message string) {
	t.tx.Put(KindAlert, id, Alert{Message: message, Event: t.event.Key()})
}

// Resolve ends the alert with that ID, if there is one.
func (t *Tx) Resolve(id string) { t.tx.Delete(KindAlert, id) }
