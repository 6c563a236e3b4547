package reconcile

import (
	"context"
	"net/url"

	"github.com/tidwall/gjson"
)

// list visits each page of one of Stripe's lists, newest first. It returns nil only after the last.
func (s Scope) list(ctx context.Context, list string, filter url.Values, visit func(page []gjson.Result) error) error {
	for objects, err := range s.Stripe.Pages(ctx, "/v1/"+list, filter) {
		if err != nil {
			return err
		}
		page := make([]gjson.Result, len(objects))
		for i, object := range objects {
			page[i] = gjson.ParseBytes(object)
		}
		if err := visit(page); err != nil {
			return err
		}
	}
	return nil
}

func (s Scope) get(ctx context.Context, list, id string) (gjson.Result, error) {
	object, err := s.Stripe.Get(ctx, "/v1/"+list+"/"+url.PathEscape(id), nil)
	return gjson.ParseBytes(object), err
}
