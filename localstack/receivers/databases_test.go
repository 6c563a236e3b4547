package receivers_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/hookonce/hookonce/internal/testkit/pgtest"
)

// serverHome returns a folder for a database server, with a path short enough for a socket.
func serverHome(t *testing.T) string {
	t.Helper()
	home, err := os.MkdirTemp("", "hookonce-db-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	return home
}

// startPostgreSQL returns the URL of an empty database. Without PostgreSQL the test fails, where pgtest would skip it.
func startPostgreSQL(t *testing.T) string {
	t.Helper()
	command(t, "", "initdb")
	return pgtest.New(t)
}

// startMariaDB returns the data source name of a new server's empty database.
func startMariaDB(t *testing.T) string {
	t.Helper()
	home, port := serverHome(t), freePort(t)
	start(t, command(t, home, "mariadbd", "--no-defaults", "--user="+strconv.Itoa(os.Geteuid()),
		"--datadir="+home, "--socket="+filepath.Join(home, "socket"),
		"--bind-address=127.0.0.1", "--port="+port, "--skip-grant-tables", "--skip-name-resolve",
		"--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"))
	source := "test@tcp(127.0.0.1:" + port + ")/"
	execute(t, open(t, "mysql", source), "CREATE DATABASE shop")
	return source + "shop"
}

// open waits until the database answers.
func open(t *testing.T, driver, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	eventually(t, func() error { return db.PingContext(t.Context()) })
	return db
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		must(t, err)
	}
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	must(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}
