package localstack

import (
	"context"
	"os/exec"
	"syscall"
	"testing"
)

func TestRunEndsEvenIfTheEmulatorsDoNotShutDown(t *testing.T) {
	needEmulators(t)
	// The command freezes its siblings, the two emulators that the script has started for it.
	const freeze = `for pid in $(</proc/$PPID/task/$PPID/children); do [ "$pid" = $$ ] || kill -STOP "$pid" || exit; done`
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "./run", "bash", "-c", freeze)
	cmd.Env = append(cmd.Environ(), "DOCKER=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("run: %v\n%s", err, out)
	}
}
