// Package receivers tests the services downstream of hookonce: the SQL guard on
// real databases, and the examples as a user would run them.
//
// The tests start and stop their own servers on loopback. They find PostgreSQL,
// MariaDB, Node.js and Python on PATH, where `make test-integration` puts them.
package receivers
