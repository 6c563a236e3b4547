package limit

import (
	"bytes"
	"fmt"
)

// MaxDepth is the deepest nesting of objects and arrays that an event may have. Reading a body with
// many thousands of levels can keep a core busy for minutes.
const MaxDepth = 100

// CheckDepth returns an error if body begins as a JSON object or array and is nested deeper than MaxDepth.
// It does not check that body is valid JSON.
func CheckDepth(body []byte) error {
	body = bytes.TrimLeft(body, " \t\r\n")
	if len(body) == 0 || body[0] != '{' && body[0] != '[' {
		return nil
	}
	if bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) <= MaxDepth {
		return nil
	}
	depth, inString := 0, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return fmt.Errorf("the JSON is nested more than %d levels deep", MaxDepth)
			}
		case c == '}' || c == ']':
			depth = max(depth-1, 0)
		}
	}
	return nil
}
