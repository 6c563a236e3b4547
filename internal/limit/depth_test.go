package limit_test

import (
	"strings"
	"testing"

	"github.com/hookonce/hookonce/internal/limit"
)

func TestCheckDepthCountsOnlyBracketsOutsideStrings(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for body, ok := range map[string]bool{
		nested(100):         true,
		" \n" + nested(101): false,
		"[" + nested(99) + "," + nested(99) + "]": true,
		`{"a":"\"` + nested(200) + `"}`:           true,
		`{"a":"\\","b":` + nested(100) + `}`:      false,
		"text " + nested(200):                     true,
		"[]]]]]" + nested(101):                    false,
	} {
		if err := limit.CheckDepth([]byte(body)); (err == nil) != ok {
			t.Errorf("%.40s…: got %v", body, err)
		}
	}
}
