package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// model is the ledger's rules in their simplest form.
type model struct {
	grants  []*modelGrant
	ownerOf map[string]string
	answers map[string]string
}

type modelGrant struct {
	id, grantedTo             string
	purchased, credits, drawn int64
	expiresIn                 int // hours; 0 is never, and below 0 has expired
}

func (m *model) owner(g *modelGrant) string { return cmp.Or(m.ownerOf[g.grantedTo], g.grantedTo) }

func (m *model) balances() map[string]int64 {
	balances := map[string]int64{}
	for _, g := range m.grants {
		if g.expiresIn >= 0 {
			balances[m.owner(g)] += g.credits - g.drawn
		} else {
			balances[m.owner(g)] -= max(g.drawn-g.credits, 0)
		}
	}
	return balances
}

// spend takes one credit at a time from the grant that expires soonest.
func (m *model) spend(owner string, amount int64, key string) string {
	if answer, repeat := m.answers[owner+key]; repeat {
		return answer
	}
	balance := m.balances()[owner]
	if balance < amount {
		return fmt.Sprint("f ", balance)
	}
	for range amount {
		usable := slices.DeleteFunc(slices.Clone(m.grants), func(g *modelGrant) bool {
			return m.owner(g) != owner || g.expiresIn < 0 || g.drawn >= g.credits
		})
		slices.MinFunc(usable, func(a, b *modelGrant) int {
			return cmp.Or(cmp.Compare(cmp.Or(a.expiresIn, 1000), cmp.Or(b.expiresIn, 1000)), cmp.Compare(a.id, b.id))
		}).drawn++
	}
	m.answers[owner+key] = fmt.Sprint("t ", balance-amount)
	return m.answers[owner+key]
}

func (g *modelGrant) record() Record {
	fields := object{"grant": grant(g.grantedTo, g.credits)}
	if g.expiresIn != 0 {
		fields["grant"] = grant(g.grantedTo, g.credits, "expires_at", hoursAhead(g.expiresIn))
	}
	if number, moved := strings.CutPrefix(g.id, "in_"); moved {
		fields["payments"] = []string{"pi_" + number}
		return record("invoice", g.id, fields)
	}
	return record("payment", g.id, fields)
}

// change makes one random change to a purchase or a customer, and returns the records that tell of it.
func (m *model) change(random *rand.Rand, ids []string) []Record {
	choice := random.IntN(10)
	if choice < 3 || len(m.grants) == 0 {
		g := &modelGrant{id: fmt.Sprintf("pi_%s%03d", ids[0], len(m.grants)), grantedTo: ids[random.IntN(len(ids))], expiresIn: 2 * random.IntN(4)}
		g.purchased = 1 + random.Int64N(40)
		g.credits, m.grants = g.purchased, append(m.grants, g)
		return []Record{g.record()}
	}
	switch g := m.grants[random.IntN(len(m.grants))]; choice {
	case 3: // a customer's owner becomes known, changes or is removed
		id := ids[2+random.IntN(2)]
		m.ownerOf[id] = []string{ids[0], ids[1], ""}[random.IntN(3)]
		return []Record{customer(id, m.ownerOf[id])}
	case 4: // a refund, or a dispute
		g.credits = random.Int64N(g.purchased) * random.Int64N(2)
		return []Record{g.record()}
	case 5, 6: // a refund fails, or a dispute is won
		g.credits = g.purchased
		return []Record{g.record()}
	case 7:
		g.expiresIn = -1
		return []Record{g.record()}
	case 8: // credits_for arrives
		g.grantedTo = ids[random.IntN(len(ids))]
		return []Record{g.record()}
	default: // the payment is linked to its invoice
		former := record("payment", "pi_"+g.id[3:], object{})
		g.id = "in_" + g.id[3:]
		records := []Record{former, g.record()}
		random.Shuffle(2, func(i, j int) { records[i], records[j] = records[j], records[i] })
		return records
	}
}

func TestLedgerFollowsItsModel(t *testing.T) {
	r := newRig(t)
	for seed := range uint64(12) {
		random, m := rand.New(rand.NewPCG(seed, 0)), &model{ownerOf: map[string]string{}, answers: map[string]string{}}
		prefix := fmt.Sprintf("s%02d", seed)
		ids := []string{prefix + "ann", prefix + "bob", prefix + "cus1", prefix + "cus2"}
		var delivered [][]Record
		for step := range 100 {
			switch choice := random.IntN(5); {
			case choice < 2:
				owner, amount := ids[random.IntN(3)], 1+random.IntN(25)
				key := fmt.Sprint(amount, "-", random.IntN(2))
				r.wantSpend(owner, amount, key, m.spend(owner, int64(amount), key))
			case choice == 2 && len(delivered) > 0:
				r.put(delivered[random.IntN(len(delivered))]...)
			default:
				delivered = append(delivered, m.change(random, ids))
				r.put(delivered[len(delivered)-1]...)
			}
			var want []string
			for balances := m.balances(); len(want) < len(balances); {
				owner := slices.Sorted(maps.Keys(balances))[len(want)]
				want = append(want, fmt.Sprint(owner, " ", balances[owner]))
			}
			if r.want("SELECT * FROM hookonce.balances WHERE owner LIKE '"+prefix+"%' ORDER BY owner", strings.Join(want, ", ")); t.Failed() {
				t.Fatalf("seed %d, step %d", seed, step)
			}
		}
	}
}
