package localstack

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

// binary is built with the package's tags, for this machine.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(workDir, "hookonce")
	out, err := exec.CommandContext(context.Background(), "go", "-C", "..", "build", "-tags=deploy,lambda.norpc", "-o", path, "./cmd/hookonce").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build hookonce: %w\n%s", err, out)
	}
	return path, nil
})

// hookonce runs a command to its end, and returns what it printed.
func hookonce(t *testing.T, env []string, args ...string) string {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), try(binary()).must(t), args...)
	cmd.Env, cmd.Stderr = slices.Concat(env, []string{"HOOKONCE_NAME=" + stackName, "HOOKONCE_STRIPE_MODE=test"}), &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("hookonce %s: %v\n%s%s", strings.Join(args, " "), err, out, &log)
	}
	return string(out)
}

// process is a running binary. It is stopped at the end of the test, and shows its log if that failed.
type process struct {
	mu  sync.Mutex
	log bytes.Buffer
}

func start(t *testing.T, stop syscall.Signal, settings map[string]string, env []string, args ...string) *process {
	t.Helper()
	p := &process{}
	cmd := exec.CommandContext(t.Context(), try(binary()).must(t), args...)
	for name, value := range settings {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), p, p
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(stop) }, patience
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it reports the signal
		for _, secret := range []string{webhookSecret, signingSecret, apiKey, routePassword, sourceSecret} {
			if strings.Contains(p.log.String(), secret) {
				t.Errorf("the log holds the secret %s", secret)
			}
		}
		if strings.Contains(p.log.String(), "not settings of hookonce") {
			t.Error("the module sets a variable that the binary does not know")
		}
		if t.Failed() {
			t.Logf("the end of the log of %v:\n%s", cmd.Args, p.log.Bytes()[max(0, p.log.Len()-4000):])
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(text)
}

// logged returns the log's lines with that message.
func (p *process) logged(msg string) (lines []gjson.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for line := range strings.Lines(p.log.String()) {
		if entry := gjson.Parse(line); entry.Get("msg").Str == msg {
			lines = append(lines, entry)
		}
	}
	return lines
}

// outcomes lists, sorted, what became of each delivery of an event.
func (p *process) outcomes(key string) (outcomes []string) {
	for _, line := range p.logged("event") {
		if line.Get("key").Str == key {
			outcomes = append(outcomes, line.Get("outcome").Str)
		}
	}
	slices.Sort(outcomes)
	return outcomes
}

// container is the binary with the environment that the module gives for a container. Its calls
// are held to the module's policy for its command.
type container struct {
	*process
	aws *recorder
	url string
}

func (sh *shop) startContainer(t *testing.T, command string, env ...string) *container {
	t.Helper()
	listener := try(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")).must(t)
	address := listener.Addr().String()
	check(t, listener.Close())

	c := &container{aws: newRecorder(t), url: "http://" + address}
	t.Cleanup(func() { parsePolicy(t, sh.Module.Containers[command].Policy).checkSufficient(t, command, c.aws.all()) })
	env = slices.Concat(sh.env(c.aws), env, []string{"HOOKONCE_LISTEN=" + address})
	c.process = start(t, syscall.SIGTERM, sh.Module.Containers[command].Environment, env, command)
	if command != "worker" {
		eventually(t, command+" is healthy", func() bool {
			status, err := request(t.Context(), http.MethodGet, c.url+"/healthz", nil, nil)
			return err == nil && status == http.StatusOK
		})
	}
	return c
}

func request(ctx context.Context, method, url string, header http.Header, body []byte) (status int, err error) {
	r, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	r.Header = header
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}
