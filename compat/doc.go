// Package compat holds today's hookonce to what a release stored and documented. It has only tests.
//
// testdata/v0.1.json.gz is a stack as the binary of 0.1 left it, and testdata/programs has programs that
// are built outside the module. What belongs to a release is never changed: a new release adds its own.
// To record a stack, build the release and run:
//
//	go test ./compat -run TestRecord -release /path/to/hookonce -into testdata/v0.2.json.gz
package compat
