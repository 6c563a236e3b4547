package compat

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The programs get a module of their own, so they can use only what a user can.
func TestProgramsOutsideTheModuleBuildAndPass(t *testing.T) {
	t.Parallel()
	const module = "github.com/hookonce/hookonce"
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/programs")))
	goMod := bytes.Replace(must(os.ReadFile("../go.mod")), []byte(module), []byte("shop"), 1)
	goMod = fmt.Appendf(goMod, "\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, must(filepath.Abs("..")))
	check(t, os.WriteFile(filepath.Join(dir, "go.mod"), goMod, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "go.sum"), must(os.ReadFile("../go.sum")), 0o600))

	cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "./...")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
