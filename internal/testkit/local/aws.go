// Package local holds the in-process stand-ins for AWS, a mail server and a receiving service.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/sivchari/kumo"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
)

// emulator runs until the process ends. One is enough, since kumo's servers share their state.
var emulator = sync.OnceValue(kumo.NewServer)

// AWS returns the configuration of the embedded AWS. It reads no profile and no variable, so it
// cannot reach a real account.
func AWS() aws.Config {
	return aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: &emulator().URL,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
}

// NewStack creates a table and queues on the embedded AWS, and returns their new name.
func NewStack(ctx context.Context) (string, error) {
	name := "hookonce-" + rand.Text()[:10]
	return name, errors.Join(table.New(AWS(), name).Create(ctx), queue.NewClient(AWS(), name).Create(ctx))
}
