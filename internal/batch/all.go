package batch

import "context"

// DoAll is Do for several items of no size, which join the same call if it has room for them.
func (b *Batcher[In, Out]) DoAll(ctx context.Context, items ...In) ([]Out, error) {
	batches, indexes := make([]*batch[In, Out], len(items)), make([]int, len(items))
	var calls []func()
	for i, item := range items {
		joined, index, wait := b.join(item, 0)
		if batches[i], indexes[i] = joined, index; index == 0 {
			calls = append(calls, func() { b.lead(context.WithoutCancel(ctx), joined, wait) })
		}
	}
	for _, call := range calls {
		call()
	}
	values := make([]Out, len(items))
	for i, joined := range batches {
		select {
		case <-joined.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if joined.err != nil {
			return nil, joined.err
		}
		result := joined.results[indexes[i]]
		if result.Err != nil {
			return nil, result.Err
		}
		values[i] = result.Value
	}
	return values, nil
}
