package event

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/internal/limit"
)

type snsEnvelope struct {
	Type      string
	MessageID string `json:"MessageId"`
	TopicARN  string `json:"TopicArn"`
	Timestamp time.Time
	Message   string
}

func readSNS(body []byte) (snsEnvelope, error) {
	var envelope snsEnvelope
	err := json.Unmarshal(body, &envelope)
	return envelope, err
}

// FromSNS reads the envelope of an SNS notification. It does not verify the notification.
func FromSNS(body []byte) (Event, error) {
	envelope, err := readSNS(body)
	if err != nil {
		return Event{}, errors.New("not an SNS notification: the body is not an SNS envelope in JSON")
	}
	topic, err := arn.Parse(envelope.TopicARN)
	if err != nil || topic.Service != "sns" || envelope.Type != "Notification" {
		return Event{}, errors.New(`not an SNS notification: it needs "Type":"Notification" and a topic's "TopicArn"`)
	}
	e := Event{Source: SNS, ID: envelope.MessageID, Type: topic.Resource, Time: envelope.Timestamp.UTC(), Body: body}
	for name, attribute := range gjson.GetBytes(body, "MessageAttributes").Map() {
		if name == "" {
			continue
		}
		if e.Attributes == nil {
			e.Attributes = map[string]string{}
		}
		e.Attributes[name] = attribute.Get("Value").String()
	}
	err = cmp.Or(limit.CheckLabel("MessageId", e.ID), limit.CheckLabel("TopicArn", e.Type), checkTime("Timestamp", e.Time))
	if err != nil {
		return Event{}, fmt.Errorf("not an SNS notification: %w", err)
	}
	return e, nil
}
