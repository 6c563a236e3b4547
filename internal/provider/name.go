package provider

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
)

var nameForm = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`)

// reserved are the prefixes of hookonce's own events and facts.
var reserved = []string{"stripe", "sns", "sqs", "ses", "task", "timer", "billing", "hookonce"}

// CheckName returns an error unless a user may give a source that name.
func CheckName(name string) error {
	if !nameForm.MatchString(name) {
		return errors.New("a source's name is a lower-case letter and up to 31 more lower-case letters, digits, hyphens or underscores")
	}
	if slices.Contains(reserved, name) {
		return fmt.Errorf("a source named %s could pass for hookonce's own events or facts; choose another name", name)
	}
	return nil
}
