package queue

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hookonce/hookonce/internal/pack"
)

// SQS gives the copy of a message a new ID and time, so the first ones travel in these attributes.
const (
	// originAttribute is "ID MILLISECONDS".
	originAttribute = "hookonce-origin"
	reasonAttribute = "hookonce-reason"
	// wrappedAttribute marks a body that is a wrapper, compressed and in base64.
	wrappedAttribute = "hookonce-wrapped"

	maxAttributes = 10 // SQS's limit
	maxReason     = 500
	// ownBytes is more than the three attributes above can take together.
	ownBytes = 1 << 10
)

var originForm = regexp.MustCompile(`^([\w-]{1,100}) (\d{1,14})$`)

// ErrTooLargeToWrap means that a message of an outside queue cannot be moved together with its Source.
var ErrTooLargeToWrap = errors.New("the message is too large to be moved with the name of its queue")

// wrapper holds a message that SQS would refuse with hookonce's attributes added. It also holds every
// message of an outside queue, whose bare text could pass for hookonce's own on the events queue.
type wrapper struct {
	Source     string               `json:"source,omitempty"`
	Attributes map[string]attribute `json:"attributes,omitempty"`
	Body       []byte               `json:"-"`
}

// wrap puts the body after the JSON and a line break, where it needs no escaping.
func (w wrapper) wrap() (string, error) {
	head, err := json.Marshal(w)
	return base64.StdEncoding.EncodeToString(pack.Pack(append(append(head, '\n'), w.Body...))), err
}

func unwrap(text string) (w wrapper, err error) {
	content, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		content, err = pack.Unpack(content)
	}
	if err != nil {
		return w, err
	}
	head, body, _ := strings.Cut(string(content), "\n")
	w.Body = []byte(body)
	if len(body) > maxBytes {
		return w, errors.New("the body is larger than any message")
	}
	return w, json.Unmarshal([]byte(head), &w)
}

// Adopt puts a copy of another queue's message on this one, where it keeps its ID, time, attributes and
// source. The reason may be empty. The caller then deletes the original.
//
// A message near SQS's size limit that does not compress is copied exactly as it is, and so gets a
// new ID. That cannot double anything, because such a message is also too large to be stored.
func (q *Queue) Adopt(ctx context.Context, m Message, reason string) error {
	body, attributes, err := m.copyFor(reason)
	if err != nil {
		return err
	}
	in := &sqs.SendMessageInput{QueueUrl: q.url, MessageBody: &body, MessageAttributes: map[string]types.MessageAttributeValue{}}
	for name, a := range attributes {
		in.MessageAttributes[name] = types.MessageAttributeValue{DataType: &a.Type, StringValue: a.Text, BinaryValue: a.Binary}
	}
	if _, err := q.client.SendMessage(ctx, in); err != nil {
		return fmt.Errorf("move a message to queue %s: %w", q.Name, err)
	}
	return nil
}

func (m Message) copyFor(reason string) (body string, attributes map[string]attribute, err error) {
	text := func(s string) attribute { return attribute{Type: "String", Text: &s} }
	attributes = map[string]attribute{originAttribute: text(fmt.Sprintf("%s %d", m.ID, m.Sent.UnixMilli()))}
	if reason != "" {
		attributes[reasonAttribute] = text(printablePrefix(reason, maxReason))
	}
	if m.Source == "" && !m.full() && !m.hasReservedAttribute() && len(m.attributes)+len(attributes) <= maxAttributes {
		maps.Copy(attributes, m.attributes)
		return m.Body, attributes, nil
	}
	attributes[wrappedAttribute] = text("zstd")
	body, err = wrapper{Source: m.Source, Attributes: m.attributes, Body: []byte(m.Body)}.wrap()
	switch {
	case err != nil || len(body)+ownBytes <= maxBytes:
		return body, attributes, err
	case m.Source != "":
		return "", nil, ErrTooLargeToWrap
	default:
		return m.Body, m.attributes, nil
	}
}

// full reports whether the message is so near SQS's size limit that hookonce's attributes may not fit beside it.
func (m Message) full() bool {
	size := len(m.Body)
	for name, a := range m.attributes {
		size += len(name) + len(a.Type) + len(aws.ToString(a.Text)) + len(a.Binary)
	}
	return size+ownBytes > maxBytes
}

// hasReservedAttribute reports whether an attribute has a name that SQS lets only AWS's own services send.
func (m Message) hasReservedAttribute() bool {
	for name := range m.attributes {
		if name = strings.ToLower(name); strings.HasPrefix(name, "aws.") || strings.HasPrefix(name, "amazon.") {
			return true
		}
	}
	return false
}

// printablePrefix returns at most n bytes of text, without the control characters that SQS refuses.
func printablePrefix(text string, n int) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= '\uFFFD' {
			return '?'
		}
		return r
	}, text[:min(len(text), n)])
}

// restore undoes what Adopt did to a message.
func (m *Message) restore() {
	take := func(name string) string {
		value := aws.ToString(m.attributes[name].Text)
		delete(m.attributes, name)
		return value
	}
	if origin := originForm.FindStringSubmatch(take(originAttribute)); origin != nil {
		at, _ := strconv.ParseInt(origin[2], 10, 64)
		m.ID, m.Sent = origin[1], time.UnixMilli(at).UTC()
	}
	m.Reason = take(reasonAttribute)
	if take(wrappedAttribute) == "" {
		return
	}
	if w, err := unwrap(m.Body); err == nil {
		m.Source, m.attributes, m.Body = w.Source, w.Attributes, string(w.Body)
	}
}
