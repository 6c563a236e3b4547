package postgres

import (
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgreSQL's error codes, and classes of them.
const (
	anyCode            = ""
	classConnection    = "08"
	classResources     = "53"
	classShutdown      = "57P"
	classSystem        = "58"
	classInternal      = "XX"
	readOnly           = "25006"
	classDataException = "22"
	deadlockDetected   = "40P01"
	lockNotAvailable   = "55P03"
	noPrivilege        = "42501"
	undefinedTable     = "42P01"
)

// hasCode reports whether the server answered with one of the codes, or with a code in one of the classes.
func hasCode(err error, codes ...string) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, code := range codes {
			if strings.HasPrefix(answer.Code, code) {
				return true
			}
		}
	}
	return false
}

// isRefusal reports whether the server is working and refused this one write.
func isRefusal(err error) bool {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	if hasCode(err, classConnection, classInternal) {
		// A trigger gets these codes from a foreign server or an extension. Only then does the error say where it arose.
		return answer.Where != ""
	}
	return answered && !hasCode(err, readOnly, classResources, classShutdown, classSystem)
}

var quotedValue = regexp.MustCompile(`(?s)".*"`)

// withoutValues removes the value that a failed cast quotes, since errors are logged and payloads must not be.
func withoutValues(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && hasCode(err, classDataException) {
		return &pgconn.PgError{
			Severity: answer.Severity, Code: answer.Code, Message: quotedValue.ReplaceAllString(answer.Message, `"…"`),
		}
	}
	return err
}
