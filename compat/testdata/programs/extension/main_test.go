package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary act as the program.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_MAIN") != "" {
		main()
	}
	m.Run()
}

func TestAnEventGoesThroughTheDoorTheMiddlewareAndTheSenderOnce(t *testing.T) {
	free := httptest.NewServer(nil)
	free.Close()
	file := filepath.Join(t.TempDir(), "journal")
	dev := exec.CommandContext(t.Context(), os.Args[0], "dev", "--listen", free.Listener.Addr().String(), "--routes", "shop:seen=journal:"+file)
	dev.Env, dev.Stderr = []string{"RUN_MAIN=1", "AWS_EC2_METADATA_DISABLED=true"}, t.Output()
	if err := dev.Start(); err != nil {
		t.Fatal(err)
	}
	post := func(token, receipt string) int {
		req, _ := http.NewRequest(http.MethodPost, free.URL+"/in/till", strings.NewReader(`{"total":5}`))
		req.Header = http.Header{"Token": {token}, "Receipt": {receipt}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0
		}
		resp.Body.Close()
		return resp.StatusCode
	}
	journaled := func(receipt string) int {
		lines, _ := os.ReadFile(file)
		return strings.Count(string(lines), `{"receipt":"`+receipt+`"}`)
	}

	eventually(t, "a wrong token is refused", func() bool { return post("wrong", "forged") == http.StatusBadRequest })
	for _, receipt := range []string{"repeated", "repeated", "repeated", "last"} {
		if status := post("open-sesame", receipt); status != http.StatusOK {
			t.Fatalf("the door answered %d", status)
		}
	}
	eventually(t, "both sales are in the journal", func() bool { return journaled("repeated") > 0 && journaled("last") > 0 })
	_ = dev.Process.Signal(syscall.SIGTERM)
	if err := dev.Wait(); err != nil || journaled("repeated") != 1 || journaled("forged") != 0 {
		t.Errorf("%d lines for the repeated sale and %d for the forged one; dev ended with %v", journaled("repeated"), journaled("forged"), err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
