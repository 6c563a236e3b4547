package ops_test

import (
	"strings"
	"testing"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

func TestOnlyShallowJSONIsIndented(t *testing.T) {
	for _, level := range []string{`[`, `["]",`, `["\"]",`, `["\\",`} {
		deep := strings.Repeat(level, 5000) + "0" + strings.Repeat("]", 5000)
		if got := ops.Payload(deep).String(); got != deep {
			t.Errorf("%d bytes of nested %s are shown as %d", len(deep), level, len(got))
		}
	}
	if got := ops.Payload(`["` + strings.Repeat("[", 100) + `"]`).String(); !strings.HasPrefix(got, "[\n  \"[[") {
		t.Errorf("brackets in a string keep JSON from being indented: %s", got)
	}
}
