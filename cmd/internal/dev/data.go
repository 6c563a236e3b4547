// Package dev holds what only `hookonce dev` uses: its saved data, its file of addresses, and its checks.
package dev

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/internal/backoff"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

// Data keeps an emulated stack and its mailbox in a folder, from one run to the next.
type Data struct {
	Dir     string
	AWS     aws.Config
	Stack   string
	Mailbox *local.Mailbox
}

// snapshot is the folder's one file.
type snapshot struct {
	// RunningAt is the emulator of the dev that is using the folder. It is empty after a clean stop.
	RunningAt string            `json:"running_at,omitempty"`
	Items     []json.RawMessage `json:"items"`
	Messages  []message         `json:"messages"`
	Emails    []local.Email     `json:"emails"`
}

func (d Data) path() string { return filepath.Join(d.Dir, "hookonce-dev.json") }

// Load fills the new stack and the mailbox with what the folder holds, and makes the folder if it is missing.
func (d Data) Load(ctx context.Context) error {
	if err := os.MkdirAll(d.Dir, 0o700); err != nil {
		return err
	}
	text, err := os.ReadFile(d.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var saved snapshot
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s is damaged; delete it to begin afresh: %w", d.path(), err)
	}
	if saved.RunningAt != *d.AWS.BaseEndpoint && answers(ctx, saved.RunningAt) {
		return fmt.Errorf("another dev is using %s; stop it, or choose another folder", d.Dir)
	}
	db := dynamodb.NewFromConfig(d.AWS)
	for _, text := range saved.Items {
		item, err := attributevalue.UnmarshalMapJSON(text)
		if err == nil {
			_, err = db.PutItem(ctx, &dynamodb.PutItemInput{TableName: &d.Stack, Item: item})
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", d.path(), err)
		}
	}
	d.Mailbox.Add(saved.Emails...)
	return errors.Join(d.sendMessages(ctx, saved.Messages), d.queueRetrying(ctx))
}

// answers reports whether something listens at an emulator's URL on this machine.
func answers(ctx context.Context, emulator string) bool {
	u, err := url.Parse(emulator)
	if err != nil || u.Hostname() != "127.0.0.1" {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", u.Host)
	return err == nil && conn.Close() == nil
}

// Keep saves the table and the mailbox every few seconds until ctx ends, so that a dev that is killed loses little.
func (d Data) Keep(ctx context.Context) error {
	for {
		began := time.Now()
		if err := d.save(context.WithoutCancel(ctx), snapshot{RunningAt: *d.AWS.BaseEndpoint}); err != nil {
			return err
		}
		// A large table is saved less often, so that saving takes a twentieth of the time at most.
		if err := backoff.Sleep(ctx, max(2*time.Second, 20*time.Since(began))); err != nil {
			return err
		}
	}
}

// Close saves everything. It takes the messages off the queues to do so, so the worker must have stopped.
func (d Data) Close(ctx context.Context) error {
	messages, err := d.takeMessages(ctx)
	return errors.Join(err, d.save(ctx, snapshot{Messages: messages}))
}

// heartbeatPrefix begins the keys of workers' reports. Saved, one would make the next dev disagree with a worker that is gone.
const heartbeatPrefix = "worker#"

func (d Data) save(ctx context.Context, s snapshot) error {
	s.Emails = d.Mailbox.Emails()
	for pages := dynamodb.NewScanPaginator(dynamodb.NewFromConfig(d.AWS), &dynamodb.ScanInput{TableName: &d.Stack}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if pk, _ := item["pk"].(*types.AttributeValueMemberS); strings.HasPrefix(pk.Value, heartbeatPrefix) {
				continue
			}
			text, err := attributevalue.MarshalMapJSON(item)
			if err != nil {
				return err
			}
			s.Items = append(s.Items, text)
		}
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return replaceFile(d.path(), text)
}

// replaceFile lets a reader see the old file or the new one, and never a part.
func replaceFile(path string, content []byte) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".hookonce-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err = errors.Join(err, temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
