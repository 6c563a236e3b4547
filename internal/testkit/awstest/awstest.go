// Package awstest gives a test its own stack on the embedded AWS, behind a proxy that injects faults.
package awstest

import (
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

// Stack is a table and queues of one test's own.
type Stack struct {
	*Proxy
	Name string
	// AWS leads through the proxy, and is for the code under test.
	AWS aws.Config
	// Table and Queues bypass the proxy, and are for the test's own look.
	Table  *table.Table
	Queues queue.Client
}

// New creates a stack.
func New(tb testing.TB) *Stack {
	tb.Helper()
	name, err := local.NewStack(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	proxy := NewProxy(Call.Forward)
	tb.Cleanup(proxy.Close)
	return &Stack{Proxy: proxy, Name: name, AWS: proxy.Config(), Table: table.New(local.AWS(), name), Queues: queue.NewClient(local.AWS(), name)}
}

// Env is what a hookonce process needs to use the stack through the proxy.
func (s *Stack) Env() []string { return append(s.Proxy.Env(), "HOOKONCE_NAME="+s.Name) }

// Eventually waits until done reports true. Its limit is only there to end a test that has failed.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for limit := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Corpus returns the folder of public payloads in HOOKONCE_CORPUS, and skips the test if there is none.
func Corpus(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("HOOKONCE_CORPUS")
	if dir == "" {
		tb.Skip("HOOKONCE_CORPUS is not set")
	}
	return dir
}
