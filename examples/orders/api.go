package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/hookonce/hookonce/worker"
)

// api is a service that, like Stripe, takes forms and acts once for each idempotency key.
type api struct{ url, token string }

// answer is a shipment, a refund or a transfer.
type answer struct {
	ID     string `json:"id"`
	Status string `json:"status"`
}

// task returns a task that posts an order's form to the path. It may run again, always under the same key.
func (a api) task(path string, form func(order) url.Values) worker.TaskFunc {
	return func(ctx context.Context, t worker.Task) (any, error) {
		var o order
		if err := t.Decode(&o); err != nil {
			return nil, worker.Permanent(err)
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+path, strings.NewReader(form(o).Encode()))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+a.token)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Idempotency-Key", t.Key)
		resp, err := client.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		if resp.StatusCode/100 != 2 {
			return nil, fmt.Errorf("%s answered %s", path, resp.Status)
		}
		var result answer
		err = json.NewDecoder(resp.Body).Decode(&result)
		return result, err
	}
}

// client keeps a connection for each task that runs at once, where Go's default keeps two.
var client = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64}}
