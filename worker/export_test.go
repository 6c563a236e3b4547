package worker

import (
	"testing"
	"time"
)

// SetHandlerTimeout is for a test that does not run in parallel.
func SetHandlerTimeout(t *testing.T, d time.Duration) {
	t.Helper()
	usual := handlerTimeout
	handlerTimeout = d
	t.Cleanup(func() { handlerTimeout = usual })
}
