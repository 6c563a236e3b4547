package cli_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func captures(expression, text string) (found []string) {
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheSettingsPageAgreesWithHelp(t *testing.T) {
	t.Parallel()
	help := func(command string) string {
		cmd := exec.CommandContext(t.Context(), "hookonce", append(strings.Fields(command), "--help")...)
		cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(command, err)
		}
		return string(out)
	}
	page := readPage(t, "../../docs/settings.md")

	commands := captures(`(?m)^  ([a-z]+(?: [a-z]+)?)  `, help(""))
	if documented := captures("(?m)^\\| `([a-z ]+)` \\|", page); !slices.Equal(commands, documented) || len(commands) == 0 {
		t.Errorf("--help has the commands %q, and the page %q", commands, documented)
	}
	var all strings.Builder
	for _, command := range commands {
		all.WriteString(help(command))
	}
	variables := captures(`\(\$([A-Z_]+)\)`, all.String())
	if documented := captures("(?m)^\\| `([A-Z_]+)` \\|", page); !slices.Equal(variables, documented) {
		t.Errorf("--help has the variables %q, and the page %q", variables, documented)
	}
	for _, variable := range variables {
		flag := "--" + strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, "HOOKONCE_")), "_", "-")
		if !strings.Contains(all.String(), flag) {
			t.Errorf("%s has no flag %s", variable, flag)
		}
	}
	for _, setting := range captures(`(--[a-z-]+="?[0-9a-z]+"?) `, help("serve")) {
		flag, value, _ := strings.Cut(strings.ReplaceAll(setting[2:], `"`, ""), "=")
		if row := "_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) + "` | `" + value + "` |"; !strings.Contains(page, row) {
			t.Errorf("the page does not give the default of %s", setting)
		}
	}
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	top, _ := filepath.Glob("../../*.md")
	manual, _ := filepath.Glob("../../docs/*.md")
	if len(top) == 0 || len(manual) == 0 {
		t.Fatal("found no pages")
	}
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range append(top, manual...) {
		for _, link := range captures(`\]\(([^):]+)\)`, readPage(t, page)) {
			path, anchor, _ := strings.Cut(link, "#")
			path = filepath.Join(filepath.Dir(page), cmp.Or(path, filepath.Base(page)))
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.ContainsFunc(captures(`(?m)^#+ (.*)`, readPage(t, path)), func(heading string) bool {
				return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
			}) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
	}
}

func TestTheDocumentedProgramsCompile(t *testing.T) {
	t.Parallel()
	const header = `package main
import (
	"context"
	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
)
var ship func(context.Context, string, []byte) (any, error)
`
	for _, page := range []string{"../../README.md", "../../docs/handlers.md"} {
		programs := captures("(?s)```go\n(func main.*?)```", readPage(t, page))
		if len(programs) != 1 {
			t.Fatalf("%s has %d programs, want one", page, len(programs))
		}
		file := filepath.Join(t.TempDir(), "main.go")
		if err := os.WriteFile(file, []byte(header+programs[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), "go", "vet", file).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", page, err, out)
		}
	}
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
