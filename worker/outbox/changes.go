package outbox

import (
	"encoding/json"
	"time"
)

// Changes is the body, in JSON, of what Mux.Mirror of package worker sends for one event.
type Changes struct {
	// Event is the event's key, and Time its own time.
	Event string    `json:"event"`
	Time  time.Time `json:"time"`
	// Backfill says that the event is history. It then has no Facts.
	Backfill bool     `json:"backfill,omitempty"`
	Records  []Change `json:"records,omitempty"`
	// Facts are in the form in which a route gets them, each with an ID of its own.
	Facts []json.RawMessage `json:"facts,omitempty"`
}

// Change is a record as one event left it.
type Change struct {
	Kind    string `json:"kind"`
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Deleted bool   `json:"deleted,omitempty"`
	// Data is nil for a deleted record. It is also nil if the event's records were too large to
	// carry; read the record's present state then, with package records.
	Data json.RawMessage `json:"data,omitempty"`
}
