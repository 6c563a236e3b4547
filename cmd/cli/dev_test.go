//go:build !deploy

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

func TestDevMakesTheSchemaAndItsCreditsCanBeSpent(t *testing.T) {
	t.Parallel()
	url, envFile := pgtest.New(t), filepath.Join(t.TempDir(), "dev.env")
	dev := exec.CommandContext(t.Context(), "hookonce", "dev", "--listen", "127.0.0.1:0", "--database-url", url, "--env-file", envFile)
	dev.Env, dev.Stderr = []string{}, t.Output()
	if err := dev.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Wait() })
	awstest.Eventually(t, "dev is ready", func() bool { _, err := os.Stat(envFile); return err == nil })
	send := exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && hookonce send payment --wait`, envFile)
	send.Env = []string{"PATH=" + os.Getenv("PATH")}
	if out, err := send.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var left int
	awstest.Eventually(t, "the credits have arrived", func() bool {
		return conn.QueryRow(t.Context(), "SELECT s.balance FROM hookonce.balances b, hookonce.spend(b.owner, 30, 'job-1') s").Scan(&left) == nil
	})
	if left != 70 {
		t.Errorf("%d credits are left, want 70", left)
	}
}
