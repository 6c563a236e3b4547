package cli

import (
	"context"
	"fmt"

	"github.com/hookonce/hookonce/cmd/internal/webhook"
	"github.com/hookonce/hookonce/event"
)

// sendTarget is a door, and how its sender signs.
type sendTarget struct {
	// path is where hookonce has the door, and url is where to post.
	path, url string
	sign      webhook.Signer
}

type answer struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status int    `json:"status"`
	Text   string `json:"answer"`

	key string
	dev devStack
}

func (t sendTarget) post(ctx context.Context, e event.Event, times int) (answers []answer, err error) {
	said, err := webhook.Post(ctx, t.url, t.sign, e, times)
	for _, s := range said {
		answers = append(answers, answer{ID: e.ID, Type: e.Type, Status: s.Status, Text: s.Text, key: e.Key(), dev: devStackOf(t.url, s.Header)})
	}
	if err != nil {
		err = fmt.Errorf("post %s: %w; start `hookonce dev`, or check --url", e.ID, err)
	}
	return answers, err
}
