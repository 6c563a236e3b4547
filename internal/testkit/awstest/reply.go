package awstest

import (
	"encoding/json"
	"net/http"
)

// Reply is the answer to a Call.
type Reply struct {
	Status int
	Body   []byte

	header http.Header
}

// OK reports whether AWS accepted the call.
func (r Reply) OK() bool { return r.Status == http.StatusOK }

// Lost closes the connection without an answer.
var Lost = Reply{}

// JSON is a reply with that body.
func JSON(status int, body any) Reply {
	encoded, _ := json.Marshal(body) //nolint:errchkjson // tests pass plain maps
	return Reply{Status: status, Body: encoded}
}

// Error is a reply with one of AWS's error codes.
func Error(status int, code string) Reply {
	return JSON(status, map[string]any{"__type": code, "message": "injected"})
}

// Canceled is the reply to a transaction that was canceled for these reasons, one for each item.
func Canceled(codes ...string) Reply {
	reasons := make([]map[string]string, len(codes))
	for i, code := range codes {
		reasons[i] = map[string]string{"Code": code}
	}
	return JSON(http.StatusBadRequest, map[string]any{"__type": "TransactionCanceledException", "CancellationReasons": reasons})
}
