package workertest

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/testkit/local"
)

// Emulate makes an empty table and queues on the embedded AWS, for a test that runs a worker or an
// endpoint itself. It returns what their Config needs as AWS and Name. A real program gets the
// first from the SDK's config.LoadDefaultConfig.
func Emulate(ctx context.Context) (cfg aws.Config, name string, err error) {
	name, err = local.NewStack(ctx)
	return local.AWS(), name, err
}
