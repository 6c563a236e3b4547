package table

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// format is stored in every item as "v". Items of every earlier format are read too.
const format = 2

// shards spreads each list over several index partitions, as one takes 1,000 writes a second.
// It is part of the stored format.
const shards = 4

type item = map[string]types.AttributeValue

func newItem(pk string) item { return item{"pk": str(pk), "v": num(format)} }

func checkFormat(it item) error {
	if it != nil && (number(it, "v") < 1 || number(it, "v") > format) {
		return fmt.Errorf("item %q has format %d, and this build reads up to format %d: upgrade hookonce",
			text(it, "pk"), number(it, "v"), format)
	}
	return nil
}

// enlist puts the item in the list index. Positions are unique within a list, which lets a
// listing resume from one.
func enlist(it item, list, position string) {
	it["lk"], it["ls"] = str(sharded(list, text(it, "pk"))), str(position)
}

func sharded(list, pk string) string {
	return shard(list, int(crc32.ChecksumIEEE([]byte(pk))%shards))
}

func shard(list string, n int) string { return list + "#" + strconv.Itoa(n) }

// sortable writes a time so that text order is time order.
func sortable(t time.Time) string { return fmt.Sprintf("%015d", t.UnixMilli()) }

func str(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }
func bin(b []byte) types.AttributeValue { return &types.AttributeValueMemberB{Value: b} }

func num(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func millis(t time.Time) types.AttributeValue { return num(t.UnixMilli()) }

// expiry is the TTL of an item whose retention starts now.
func expiry() types.AttributeValue { return num(time.Now().Add(retention).Unix()) }

// The setters leave a zero value out, since every byte of an item is paid for.
func setText(it item, name, value string) {
	if value != "" {
		it[name] = str(value)
	}
}

func setFlag(it item, name string, value bool) {
	if value {
		it[name] = &types.AttributeValueMemberBOOL{Value: true}
	}
}

func setTime(it item, name string, value time.Time) {
	if !value.IsZero() {
		it[name] = millis(value)
	}
}

func setCount(it item, name string, value int) {
	if value != 0 {
		it[name] = num(int64(value))
	}
}

const maxErrorText = 1000

func setError(it item, message string) { setText(it, "error", shorten(message, maxErrorText)) }

func shorten(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// NewToken returns a random value that tells one write of an item from every other.
func NewToken() string { return rand.Text()[:16] }

func text(it item, name string) string {
	if v, ok := it[name].(*types.AttributeValueMemberS); ok {
		return v.Value
	}
	return ""
}

func binary(it item, name string) []byte {
	if v, ok := it[name].(*types.AttributeValueMemberB); ok {
		return v.Value
	}
	return nil
}

func number(it item, name string) (n int64) {
	if v, ok := it[name].(*types.AttributeValueMemberN); ok {
		n, _ = strconv.ParseInt(v.Value, 10, 64)
	}
	return n
}

func flag(it item, name string) bool { return it[name] != nil }

// instant is the zero time for an attribute that is absent.
func instant(it item, name string) time.Time {
	if it[name] == nil {
		return time.Time{}
	}
	return time.UnixMilli(number(it, name)).UTC()
}
