package ops

import (
	"bytes"
	"encoding/json"
)

// Payload is a body, which need not be JSON.
type Payload []byte

// MarshalJSON gives JSON as it is, and anything else as a string.
func (p Payload) MarshalJSON() ([]byte, error) {
	switch {
	case p == nil:
		return []byte("null"), nil
	case json.Valid(p):
		return p, nil
	default:
		return json.Marshal(string(p))
	}
}

// maxIndented bounds the depth of JSON that is indented, since the indentation grows with the square of the depth.
const maxIndented = 16

// String indents JSON, unless it is nested too deeply.
func (p Payload) String() string {
	var indented bytes.Buffer
	if p.depth() > maxIndented || json.Indent(&indented, p, "", "  ") != nil {
		return string(p)
	}
	return indented.String()
}

// depth is how deeply the payload is nested, if it is JSON. Brackets inside strings do not count.
func (p Payload) depth() (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(p); i++ {
		switch b := p[i]; {
		case b == '\\':
			i++
		case b == '"':
			inString = !inString
		case inString:
		case b == '{' || b == '[':
			depth++
			deepest = max(deepest, depth)
		case b == '}' || b == ']':
			depth--
		}
	}
	return deepest
}
