package browser

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

var (
	binary string
	// chromium is the one browser in which each test opens a tab.
	chromium context.Context
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "hookonce-browser")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "hookonce")
	if out, err := exec.CommandContext(context.Background(), "go", "-C", "../..", "build", "-o", binary, "./cmd/hookonce").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build hookonce: %v\n%s", err, out))
	}

	allocator, cancel := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.StartTimeout(time.Minute), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer cancel()
	chromium, cancel = chromedp.NewContext(allocator)
	defer cancel()
	if err := chromedp.Do(chromium, chromedp.Navigate("about:blank")); err != nil {
		panic(fmt.Sprint("start Chromium: ", err))
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs hookonce until ctx ends, and returns the groups of the banner that it prints.
func start(ctx context.Context, t *testing.T, banner *regexp.Regexp, env []string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 20*time.Second
	cmd.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, env...)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it reports being interrupted

	var printed strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if groups := banner.FindStringSubmatch(printed.String()); groups != nil {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return groups[1:]
		}
	}
	t.Fatalf("hookonce %s ended:\n%s", args[0], &printed)
	return nil
}

// session is a browser's tab that has entered the console of a running stack.
type session struct {
	t   *testing.T
	tab context.Context //nolint:containedctx // how chromedp names a tab
	// url is the console's root, and endpoint is where Stripe's events are posted.
	url, endpoint string
	table         *table.Table
	// env points a command at the stack.
	env []string
}

// command runs hookonce to its end.
func (s *session) command(args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Env = s.env
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%v\n%s", err, out)
	}
}

const webhookSecret = "STRIPE_WEBHOOK_SECRET=whsec_test"

var devBanner = regexp.MustCompile(`(?s)Endpoint +(\S+).*Console +(\S+)\n.*AWS_ENDPOINT_URL=(\S+)`)

// newPlayground opens the console of `hookonce dev`.
func newPlayground(t *testing.T) *session {
	t.Helper()
	banner := start(t.Context(), t, devBanner, []string{webhookSecret}, "dev", "--listen", "127.0.0.1:0", "--retry-base", "200ms")
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &banner[2], Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
	s := newSession(t, banner[1])
	s.endpoint, s.table = banner[0], table.New(cfg, "hookonce")
	s.env = []string{
		webhookSecret, "AWS_ENDPOINT_URL=" + banner[2], "AWS_REGION=" + cfg.Region,
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}
	return s
}

func newSession(t *testing.T, entry string) *session {
	t.Helper()
	ctx, cancel := context.WithTimeout(chromium, 8*time.Minute)
	t.Cleanup(cancel)
	tab, cancel := chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	s := &session{t: t, tab: tab}
	s.url, _, _ = strings.Cut(entry, "/?token=")
	if status := s.visit("/"); status != http.StatusForbidden {
		t.Fatalf("without the token the console answers %d", status)
	}
	s.load(chromedp.Navigate(entry))
	if strings.Contains(s.path(), "token") || s.text("h1") != "Overview" {
		t.Fatalf("the entry URL leads to %s", s.path())
	}
	s.url += strings.TrimSuffix(s.path(), "/")
	return s
}

func (s *session) do(actions ...chromedp.Action[chromedp.Void]) {
	s.t.Helper()
	check(s.t, chromedp.Do(s.tab, actions...))
}

func read[T any](s *session, action chromedp.Action[T]) T {
	s.t.Helper()
	value, err := chromedp.Run(s.tab, action)
	check(s.t, err)
	return value
}

// load runs actions that lead to another page, and returns its status.
func (s *session) load(actions ...chromedp.Action[chromedp.Void]) int {
	s.t.Helper()
	response, err := chromedp.RunResponse(s.tab, actions...)
	check(s.t, err)
	return int(response.Status)
}

func (s *session) visit(path string) int {
	s.t.Helper()
	return s.load(chromedp.Navigate(s.url + path))
}

func (s *session) follow(selector string) int {
	s.t.Helper()
	return s.load(chromedp.Click(chromedp.CSS(selector)))
}

func (s *session) text(selector string) string {
	s.t.Helper()
	return read(s, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector)))
}

func (s *session) want(selector, part string) {
	s.t.Helper()
	if text := s.text(selector); !strings.Contains(text, part) {
		s.t.Fatalf("%s has no %q:\n%s", selector, part, text)
	}
}

func (s *session) path() string {
	s.t.Helper()
	return strings.TrimPrefix(read(s, chromedp.Location()), s.url)
}

func (s *session) count(selector string) int {
	s.t.Helper()
	return read(s, chromedp.Evaluate[int](fmt.Sprintf("document.querySelectorAll(%q).length", selector)))
}

// await reloads a page until the element has the text.
func (s *session) await(path, selector, part string) {
	s.t.Helper()
	awstest.Eventually(s.t, selector+" has "+part, func() bool {
		time.Sleep(200 * time.Millisecond)
		return s.visit(path) == http.StatusOK && strings.Contains(s.text(selector), part)
	})
}

func (s *session) search(query string) {
	s.t.Helper()
	s.do(chromedp.SetValue(chromedp.CSS(".top [name=q]"), query))
	s.load(chromedp.SendKeys(chromedp.CSS(".top [name=q]"), kb.Enter))
}

// awaitArmed waits until a confirmation's button takes clicks.
func (s *session) awaitArmed() {
	s.t.Helper()
	awstest.Eventually(s.t, "the button takes clicks", func() bool {
		return read(s, chromedp.Evaluate[bool](`getComputedStyle(document.querySelector("#confirm")).pointerEvents != "none"`))
	})
}

// awaitOutcome waits for the page of a plan that has ended.
func (s *session) awaitOutcome(part string) {
	s.t.Helper()
	awstest.Eventually(s.t, "the plan has ended", func() bool {
		ended, err := chromedp.Run(s.tab, chromedp.Evaluate[bool](`!!document.querySelector(".notice.good, .notice.failed")`))
		return err == nil && ended // the page may be loading
	})
	s.want(".notice", part)
}

// act follows the link to an action and confirms it.
func (s *session) act(link, outcome string) {
	s.t.Helper()
	s.follow(link)
	s.confirm(outcome)
}

func (s *session) confirm(outcome string) {
	s.t.Helper()
	s.awaitArmed()
	s.follow("#confirm")
	s.awaitOutcome(outcome)
}
