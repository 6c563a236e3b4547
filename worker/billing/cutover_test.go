package billing

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// sent counts the once-only facts and the emails, and has each grant with the deltas that were sent for it.
func (b *books) sent() map[string]int64 {
	all := map[string]int64{"emails": int64(len(b.emails))}
	for _, fact := range b.facts {
		if strings.HasSuffix(fact.Type, ".paid") {
			all[fmt.Sprint(fact.Type, " ", gjson.GetBytes(fact.Data.(json.RawMessage), "id"))]++
		}
	}
	for key, text := range b.records {
		if grant := gjson.Get(text, "grant"); grant.Get("credits").Int() > 0 {
			all[fmt.Sprint(key, " backfill ", grant.Get("backfill").Bool())] = grant.Get("credits").Int()
			if !grant.Get("backfill").Bool() {
				all[key+" told"] = gjson.Get(text, "merge.told."+gjson.Escape(grant.Get("owner").Str)).Int()
			}
		}
	}
	return all
}

func TestAnyCutoverSendsTheSameInAnyOrder(t *testing.T) {
	t.Parallel()
	for seed := range *histories / 2 {
		w := newWorld(t, seed)
		at := time.Unix(pick(w, w.events...)["created"].(int64), 0)
		var first map[string]int64
		for range 3 {
			b := w.newBooks(t)
			b.cutover = at
			b.deliver(w.events[:2]...) // The two customers come first, as an address that is backfill mails nothing.
			for _, e := range w.deliveries() {
				if b.deliver(e); w.oneIn(3) {
					b.answer()
				}
			}
			got := b.apply().apply().advance(4 * 24 * time.Hour).apply().sent()
			if first == nil {
				first = got
			}
			for _, key := range sortedKeys(first, got) {
				if first[key] != got[key] {
					t.Fatalf("with the seed %d, %s is %d or %d", seed, key, first[key], got[key])
				}
			}
		}
	}
}
