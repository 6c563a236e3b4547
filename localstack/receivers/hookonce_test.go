package receivers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// running is a hookonce binary that serves the embedded AWS.
type running struct {
	binary string
	env    []string
}

func startDev(t *testing.T, binary string, settings ...string) *running {
	t.Helper()
	port := freePort(t)
	h := &running{binary, append(settings, "HOOKONCE_LISTEN=127.0.0.1:"+port, "HOOKONCE_RETRY_BASE=100ms", "AWS_EC2_METADATA_DISABLED=true")}
	log := start(t, h.command(t, "dev"))
	eventually(t, func() error {
		_, exports, _ := strings.Cut(string(read(t, log)), "export ")
		line, _, whole := strings.Cut(exports, "\n")
		if !whole {
			return errors.New("dev has not said how to reach its AWS")
		}
		h.env = append(h.env, strings.Fields(line)...)
		return nil
	})
	return h
}

func (h *running) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := command(t, "", h.binary, args...)
	cmd.Env = h.env
	return cmd
}

func (h *running) setting(name string) string {
	for _, entry := range h.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// awaitIdle waits until every event is applied and every effect is delivered.
func (h *running) awaitIdle(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		output := run(t, h.command(t, "status", "--json"))
		var status struct {
			Queued  int `json:"queued"`
			Pending int `json:"effects_pending"`
		}
		must(t, json.Unmarshal([]byte(output), &status))
		if status.Queued+status.Pending > 0 {
			return fmt.Errorf("the status is %s", output)
		}
		return nil
	})
}

// loseFirstAnswers passes each call on to target, but reports the first with each key as failed.
func loseFirstAnswers(t *testing.T, target string) string {
	t.Helper()
	address, err := url.Parse(target)
	must(t, err)
	var answered sync.Map
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.ModifyResponse = func(answer *http.Response) error {
		if answer.StatusCode != http.StatusNoContent {
			t.Errorf("the route answered hookonce with %s", answer.Status)
		}
		if _, repeat := answered.LoadOrStore(answer.Request.Header.Get("Idempotency-Key"), true); !repeat {
			answer.StatusCode = http.StatusBadGateway
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

// startDevFor runs `hookonce dev` with a route to the receiver. Every call reaches it twice, as the first answer is lost.
func startDevFor(t *testing.T, r route, settings ...string) *running {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "hookonce")
	run(t, command(t, checkout, "go", "build", "-o", binary, "./cmd/hookonce"))
	// The receiver knows only the second secret, as during a rotation.
	return startDev(t, binary, append(settings,
		"HOOKONCE_ROUTES=billing:*="+loseFirstAnswers(t, r.site)+"/api/hookonce", "HOOKONCE_SIGNING_SECRET="+otherSecret+","+signingSecret)...)
}

// sellThrough sends a Checkout and a renewal three times each, and expects one order and the subscription.
func sellThrough(t *testing.T, h *running, r route) {
	t.Helper()
	execute(t, r.db, "TRUNCATE hookonce_guard, orders, subscriptions")
	run(t, h.command(t, "send", "checkout", "renewal", "--times=3", "--customer=cus_demo"))
	h.awaitIdle(t)
	r.wantNumber(t, "SELECT count(*) FROM orders", 1)
	r.wantNumber(t, "SELECT amount FROM orders WHERE checkout LIKE 'cs_%' AND currency = 'usd'", 2000)
	r.wantNumber(t, "SELECT seats FROM subscriptions WHERE id LIKE 'sub_%' AND status = 'active'", 3)
}
