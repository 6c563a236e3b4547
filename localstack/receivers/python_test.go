package receivers_test

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestPythonReceiver(t *testing.T) {
	r := startRoute(t, "python", func(port string) *exec.Cmd {
		return command(t, filepath.Join(checkout, "examples", "python"), "python3", "-B", "-m", "flask", "--app=receiver", "run", "--host=127.0.0.1", "--port="+port)
	})
	testRoute(t, r)
	t.Run("behind hookonce", func(t *testing.T) { sellThrough(t, startDevFor(t, r), r) })
}
