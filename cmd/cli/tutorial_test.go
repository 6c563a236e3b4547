package cli_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The tutorial's pauses are for a reader's machine. Here each waits until the pipeline has caught up.
const tutorialShell = `set -eu
trap 'kill $! 2>/dev/null || true' EXIT
sleep() {
	case $1 in
	5) until hookonce status | grep -q failing && hookonce effects list --state sent | grep -q email; do command sleep 0.2; done ;;
	7) until hookonce effects list --state sent | grep -q checkout.paid; do command sleep 0.2; done ;;
	*) command sleep 0.2 ;;
	esac
}
hookonce() {
	case "$1 ${2:-}" in
	"dev "*) exec hookonce "$@" ;;
	"effects retry") until command hookonce "$@" | grep scheduled; do command sleep 0.2; done ;;
	*) command hookonce "$@" ;;
	esac
}
`

func TestTheTutorialsLocalCommandsPrintWhatItSays(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	_ = listener.Close()
	page := strings.ReplaceAll(readPage(t, "../../docs/tutorial.md"), "127.0.0.1:8080", address)

	var script, shown string
	for _, block := range regexp.MustCompile("(?s)```(sh)?\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			script += block[2]
		} else {
			shown += block[2]
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", tutorialShell+script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Dir, cmd.WaitDelay = t.TempDir(), time.Minute
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOOKONCE_LISTEN=" + address, "AWS_EC2_METADATA_DISABLED=true", "GORACE=atexit_sleep_ms=0"}
	out, err := cmd.CombinedOutput()
	if err != nil || shown == "" {
		t.Fatalf("%v\n%s", err, out)
	}
	for line := range strings.Lines(shown) {
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), "…", `\w+`)).Match(out) {
			t.Errorf("the page shows %q, and the commands print:\n%s", line, out)
		}
	}
}
