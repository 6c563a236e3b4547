package postgres

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/internal/secret"
	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

func TestAPoolFollowsAPasswordThatIsRotatedInSSM(t *testing.T) {
	// The server may run as another user, who could not enter t.TempDir.
	logins, err := os.CreateTemp("", "hookonce-hba-") //nolint:usetesting // see above
	pgtest.Require(t, err)
	defer os.Remove(logins.Name())
	_, err = logins.WriteString("host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
	pgtest.Require(t, errors.Join(err, logins.Chmod(0o644), logins.Close()))
	server, err := pgtest.Start(t.Context(), "fsync=off", "hba_file="+logins.Name())
	pgtest.Require(t, err)
	t.Cleanup(func() { pgtest.Require(t, server.Close()) })

	r := emptyRig(t, server.URL, aws.Config{})
	r.exec("CREATE ROLE hookonce LOGIN; CREATE SCHEMA AUTHORIZATION hookonce")
	var url atomic.Value
	rotate := func(password string) {
		r.exec("ALTER ROLE hookonce PASSWORD '" + password + "'")
		url.Store(strings.Replace(server.URL, "//test@", "//hookonce:"+password+"@", 1))
	}
	ssm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"Parameter": object{"Value": url.Load()}})
	}))
	defer ssm.Close()
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &ssm.URL, Credentials: aws.AnonymousCredentials{}}

	rotate("first")
	db, err := Open(cfg, Config{URL: "ssm:/database"})
	r.must(err)
	defer db.Close()
	r.must(db.Migrate(t.Context()))

	rotate("second")
	db.pool.Reset()
	r.wantError(db.Check(t.Context()), "password authentication failed")
	// A secret that has not been read yet stands for one whose minute is over.
	db.config, err = secret.New(cfg, "Config.URL", "ssm:/database", parseURL)
	r.must(err)
	r.must(db.Check(t.Context()))
}
