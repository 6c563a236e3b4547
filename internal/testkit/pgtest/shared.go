package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

// shared is the server of the tests that are running. It ends with the last of them, unless Main keeps it.
var shared struct {
	sync.Mutex
	server *Server
	users  int
}

// Main runs a package's tests with one server for all, which saves starting one for each.
func Main(m *testing.M) {
	shared.users++
	status := m.Run()
	if err := release(); err != nil {
		status = 1
	}
	os.Exit(status)
}

func acquire(tb testing.TB) *Server {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server, err := Start(context.WithoutCancel(tb.Context()), "fsync=off", "max_connections=300")
		Require(tb, err)
		shared.server = server
	}
	shared.users++
	tb.Cleanup(func() { Require(tb, release()) })
	return shared.server
}

func release() error {
	shared.Lock()
	defer shared.Unlock()
	if shared.users--; shared.users > 0 || shared.server == nil {
		return nil
	}
	server := shared.server
	shared.server = nil
	return server.Close()
}

// Require skips the test if err says that PostgreSQL is missing, and fails it for any other error.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrNotInstalled) {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// New returns the URL of an empty database of the test's own. It skips the test without PostgreSQL.
func New(tb testing.TB) string {
	tb.Helper()
	server, name := acquire(tb), "test_"+strings.ToLower(rand.Text())
	conn, err := pgx.Connect(tb.Context(), server.URL)
	Require(tb, err)
	defer conn.Close(tb.Context())
	_, err = conn.Exec(tb.Context(), "CREATE DATABASE "+name)
	Require(tb, err)
	return strings.Replace(server.URL, "/postgres?", "/"+name+"?", 1)
}

// NewBehindPgBouncer is New through a pool in transaction mode. It skips the test without pgbouncer on PATH.
func NewBehindPgBouncer(tb testing.TB) string {
	tb.Helper()
	if _, err := exec.LookPath("pgbouncer"); err != nil {
		tb.Skip("pgbouncer is not on PATH")
	}
	url, server := New(tb), acquire(tb)
	pooler, err := startPooler(tb.Context(), server)
	Require(tb, err)
	tb.Cleanup(func() { Require(tb, pooler.Close()) })
	return strings.Replace(url, ":"+server.port+"/", ":"+pooler.port+"/", 1)
}
