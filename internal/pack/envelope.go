package pack

import (
	"bytes"
	"time"

	"github.com/hookonce/hookonce/event"
)

// Envelope is an event as the queue and the table hold it. It has the fields of event.Event, so
// that one converts to the other and no field can be forgotten, but its Body is packed.
type Envelope struct {
	Source     string            `json:"source" dynamodbav:"-"`
	ID         string            `json:"id" dynamodbav:"-"`
	Type       string            `json:"type" dynamodbav:"type"`
	Time       time.Time         `json:"time" dynamodbav:"time"`
	Account    string            `json:"account,omitempty" dynamodbav:"account,omitempty"`
	Live       bool              `json:"live,omitempty" dynamodbav:"live,omitempty"`
	Backfill   bool              `json:"backfill,omitempty" dynamodbav:"backfill,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty" dynamodbav:"attributes,omitempty"`
	Body       []byte            `json:"body" dynamodbav:"body"`
}

// Seal packs an event.
func Seal(e event.Event) Envelope { return Cache{}.Seal(e) }

// Open unpacks the event. The cache lets it be sealed again without compressing it a second time.
func (s Envelope) Open() (e event.Event, cache Cache, err error) {
	e = event.Event(s)
	e.Time = e.Time.UTC()
	e.Body, err = Unpack(s.Body)
	return e, Cache{packed: s.Body, plain: e.Body}, err
}

// Cache remembers how one body was packed. The zero Cache remembers nothing.
type Cache struct{ packed, plain []byte }

// Seal packs an event, and reuses the remembered bytes if its body is still the same.
func (c Cache) Seal(e event.Event) Envelope {
	s := Envelope(e)
	if s.Body = c.packed; c.packed == nil || !bytes.Equal(e.Body, c.plain) {
		s.Body = Pack(e.Body)
	}
	return s
}

// Remember returns a cache for a body and its packed form.
func Remember(plain, packed []byte) Cache { return Cache{packed: packed, plain: plain} }

// Unpack is the function Unpack, unless these are the remembered bytes.
func (c Cache) Unpack(packed []byte) ([]byte, error) {
	if c.packed != nil && bytes.Equal(packed, c.packed) {
		return c.plain, nil
	}
	return Unpack(packed)
}
