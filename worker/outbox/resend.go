package outbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/hookonce/hookonce/internal/loopback"
)

const (
	// resendKeyLife leaves an hour to spare of the 24 for which Resend keeps a key.
	resendKeyLife = 23 * time.Hour
	// resendRate is the lowest limit that Resend gives a team, in requests a second. Its replies say the real one.
	resendRate  = 2
	resendWidth = 8
)

// resendClient sends through Resend's API under an idempotency key, so that an email whose outcome
// is unknown can be sent again. Resend's own SDK cannot tell its two conflicts apart.
type resendClient struct {
	url     string
	client  *http.Client
	limiter *rate.Limiter
}

func newResendClient(baseURL string) (*resendClient, error) {
	u, err := url.Parse(cmp.Or(baseURL, "https://api.resend.com"))
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !loopback.Is(u.Hostname())) {
		return nil, errors.New("Config.ResendBaseURL: it must be an https:// URL, or http:// on this machine")
	}
	return &resendClient{url: u.JoinPath("emails").String(), client: newHTTPClient(), limiter: rate.NewLimiter(resendRate, 1)}, nil
}

func (c *resendClient) send(ctx context.Context, apiKey, from, key string, email Email) error {
	body, err := json.Marshal(struct {
		Email

		From string `json:"from"`
	}{email, from})
	if err != nil {
		return Permanent(err)
	}
	if err := c.limiter.Wait(ctx); err != nil {
		return Unavailable(fmt.Errorf("wait for Resend's rate limit: %w", err))
	}
	if ctx, err = Lease(ctx, resendKeyLife); err != nil {
		return err
	}
	ctx, neverConnected := traceConnection(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{
		"Authorization": {"Bearer " + apiKey}, "Content-Type": {"application/json"}, "User-Agent": {"hookonce"}, "Idempotency-Key": {key},
	}
	resp, err := c.client.Do(req)
	switch {
	case err != nil && neverConnected():
		return Unavailable(withoutURL(err))
	case err != nil:
		return Uncertain(fmt.Errorf("no reply from Resend: %w", withoutURL(err)))
	}
	defer resp.Body.Close()
	c.obeyLimit(resp.Header)
	return readResendReply(resp)
}

// obeyLimit adopts the team's limit, and waits out a window that other processes have used up.
func (c *resendClient) obeyLimit(h http.Header) {
	if limit, err := strconv.Atoi(h.Get("Ratelimit-Limit")); err == nil && limit > 0 {
		c.limiter.SetLimit(rate.Limit(limit))
	}
	if wait := retryAfter(h); wait > 0 && c.limiter.Tokens() > -resendWidth {
		for range int(min(wait, 5*time.Second).Seconds() * float64(c.limiter.Limit())) {
			c.limiter.Reserve()
		}
	}
}

func readResendReply(resp *http.Response) error {
	var reply struct{ Name, Message string }
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	_ = json.Unmarshal(body, &reply)
	err := fmt.Errorf("the mail provider Resend answered %d %s: %s", resp.StatusCode, reply.Name, reply.Message)
	switch status := resp.StatusCode; {
	case status/100 == 2:
		return nil
	case reply.Name == "invalid_idempotent_request":
		// An earlier request has used the key, with another sender's address.
		return Permanent(Uncertain(err))
	case status == http.StatusConflict:
		return Rejected(Uncertain(err)) // the first request is still running
	case status >= http.StatusInternalServerError:
		return Uncertain(err)
	case (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) && !accountFault.MatchString(err.Error()):
		return Permanent(err)
	default:
		return RetryAfter(Unavailable(err), retryAfter(resp.Header))
	}
}
