package localstack

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

const (
	region  = "us-east-1"
	account = "000000000000"

	// patience bounds every wait. It is reached only when a test fails.
	patience = time.Minute
)

// The script localstack/run sets these.
var (
	localstackURL = "http://127.0.0.1:" + os.Getenv("LOCALSTACK_PORT")
	motoURL       = "http://127.0.0.1:" + os.Getenv("MOTO_PORT")
	workDir       = os.Getenv("HOOKONCE_TEST_DIR")
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func needEmulators(t *testing.T) {
	t.Helper()
	if workDir == "" {
		t.Fatal("the emulators are not running: use `make test-integration`, or `localstack/run go -C localstack test .`")
	}
}

func configAt(endpoint string) aws.Config {
	return aws.Config{Region: region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

func serve(t *testing.T, h http.Handler) (url string) {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// result is what a call returned, for calls that the test cannot go on without.
type result[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(t *testing.T) T {
	t.Helper()
	check(t, r.err)
	return r.value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
