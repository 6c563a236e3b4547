package dev

import (
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hookonce/hookonce/internal/loopback"
)

// RemoteRoutes reports whether any route leads off this machine. A topic's ARN does not, since the emulator takes it.
func RemoteRoutes(routes string) bool {
	return slices.ContainsFunc(strings.Fields(routes), func(route string) bool {
		_, address, _ := strings.Cut(route, "=")
		return RemoteURL(address)
	})
}

// RemoteURL reports whether a URL names a host other than this machine.
func RemoteURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && !loopback.Is(u.Hostname())
}

// RemoteDatabase reports whether a connection string may lead off this machine. It reads the string as
// the driver does, since a host can also be given by a parameter, by PGHOST or as a fallback.
func RemoteDatabase(connection string) bool {
	cfg, err := pgconn.ParseConfig(connection)
	if connection == "" || err != nil {
		return false
	}
	remote := func(host string) bool { return !loopback.Is(host) && !strings.HasPrefix(host, "/") }
	return remote(cfg.Host) || slices.ContainsFunc(cfg.Fallbacks, func(f *pgconn.FallbackConfig) bool { return remote(f.Host) })
}
