package commit

import (
	"context"
	"sync"

	"github.com/hookonce/hookonce/internal/table"
)

// locks lets the goroutines of one process take turns on a key, in the order in which they ask.
// They only save work: the transaction's conditions decide every race.
type locks struct {
	mu   sync.Mutex
	keys map[string]*lock
}

type lock struct {
	key   string
	turn  chan struct{}
	users int
	// left is the record as the last turn committed it, which saves the next turn its read. Only
	// the holder touches it. If it is out of date, the commit's condition fails as after any read.
	left *table.Record
}

// acquire waits for the key's turn.
func (l *locks) acquire(ctx context.Context, key string) (*lock, error) {
	l.mu.Lock()
	k := l.keys[key]
	if k == nil {
		if l.keys == nil {
			l.keys = make(map[string]*lock)
		}
		k = &lock{key: key, turn: make(chan struct{}, 1)}
		l.keys[key] = k
	}
	k.users++
	l.mu.Unlock()

	select {
	case k.turn <- struct{}{}:
		return k, nil
	case <-ctx.Done():
		l.leave(k)
		return nil, ctx.Err()
	}
}

// release ends a turn.
func (l *locks) release(k *lock) {
	<-k.turn
	l.leave(k)
}

func (l *locks) leave(k *lock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if k.users--; k.users == 0 {
		delete(l.keys, k.key)
	}
}

// wanted reports whether anyone holds or awaits the key.
func (l *locks) wanted(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keys[key] != nil
}
