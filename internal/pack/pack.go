// Package pack compresses the bodies that are queued and stored.
package pack

import (
	_ "embed"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxStored is the most that one table item holds of a packed body or a record. It leaves room
	// for the item's other attributes within DynamoDB's 400 KB.
	MaxStored = 380 << 10
	// MaxUnpacked bounds what Unpack returns, so that a damaged body cannot exhaust memory.
	MaxUnpacked = 4 << 20
)

// The dictionaries bring most bodies under the 1 KB of a write unit. Stored bodies need these very
// bytes: to change one, add another under a new ID and keep the old one for reading.
var (
	// eventDictionary is the skeleton of Stripe's common events.
	//
	//go:embed dictionary.txt
	eventDictionary []byte
	// effectDictionary is the skeleton of the built-in emails and of billing's facts.
	//
	//go:embed effects.txt
	effectDictionary []byte
)

const (
	eventDictionaryID  = 1
	effectDictionaryID = 2
)

// No constructor can fail with these options.
var (
	eventEncoder  = newEncoder(eventDictionaryID, eventDictionary)
	effectEncoder = newEncoder(effectDictionaryID, effectDictionary)
	decoder, _    = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxUnpacked),
		zstd.WithDecoderDictRaw(eventDictionaryID, eventDictionary), zstd.WithDecoderDictRaw(effectDictionaryID, effectDictionary))
)

func newEncoder(id uint32, dictionary []byte) *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderDictRaw(id, dictionary),
		zstd.WithWindowSize(256<<10),
		zstd.WithLowerEncoderMem(true),
		zstd.WithZeroFrames(true))
	return encoder
}

// Pack returns an event's body as one Zstandard frame.
func Pack(body []byte) []byte { return eventEncoder.EncodeAll(body, make([]byte, 0, len(body)/4)) }

// PackEffect is Pack for the body of an email, a fact or a task.
func PackEffect(body []byte) []byte { return effectEncoder.EncodeAll(body, make([]byte, 0, 512)) } //nolint:revive // it stands beside Pack

// Unpack reverses Pack and PackEffect.
func Unpack(packed []byte) ([]byte, error) {
	body, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, fmt.Errorf("decompress body: %w", err)
	}
	return body, nil
}
