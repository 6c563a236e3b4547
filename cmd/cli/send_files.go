package cli

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/provider"
	"github.com/hookonce/hookonce/internal/testkit/samples"
)

var errNoEvent = errors.New("it holds no event")

// readEvents returns the Stripe events of a sample or a file.
func readEvents(name string) (events []event.Event, err error) {
	bodies, isSample := samples.Story(name, false)
	if !isSample {
		values, err := readJSON(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no such file or sample; the samples are %s", strings.Join(samples.Names(), ", "))
		} else if err != nil {
			return nil, err
		}
		for _, value := range values {
			if value.Get("object").Str == "list" {
				value = value.Get("data")
			}
			for _, one := range value.Array() {
				bodies = append(bodies, fromOutput(one).Body)
			}
		}
	}
	for i, body := range bodies {
		e, err := event.FromStripe(body)
		if err != nil {
			return nil, fmt.Errorf("event %d is %w", i+1, err)
		}
		events = append(events, e)
	}
	if len(events) == 0 {
		return nil, errNoEvent
	}
	return events, nil
}

// fromOutput takes an event out of what `events show --json` or `dlq list --json --body` printed. Any
// other value is itself the body of the event that is returned.
func fromOutput(value gjson.Result) event.Event {
	_, id, keyed := strings.Cut(value.Get("key").Str, ":")
	for _, field := range [][2]string{{"payload", "claimed"}, {"body", "queue"}} {
		if body := value.Get(field[0]); keyed && body.IsObject() && value.Get(field[1]).Exists() {
			return event.Event{ID: id, Type: value.Get("type").Str, Body: []byte(body.Raw)}
		}
	}
	return event.Event{Body: []byte(value.Raw)}
}

// readProviderEvents returns an event for each JSON value in the files, or the scheme's sample if there
// are none. An event's ID follows from its body, so that sending a file again makes a duplicate.
func readProviderEvents(source provider.Source, files []string, eventType, id string) (events []event.Event, err error) {
	if len(files) == 0 {
		sampleType, body := source.Scheme.Sample()
		events = []event.Event{{ID: "sample_" + rand.Text(), Type: sampleType, Body: []byte(body)}}
	}
	for _, name := range files {
		values, err := readJSON(name)
		if err == nil && len(values) == 0 {
			err = errNoEvent
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, value := range values {
			events = append(events, fromOutput(value))
		}
	}
	if id != "" && len(events) > 1 {
		return nil, errors.New("--id is for one event, and would make the others its duplicates")
	}
	for i, e := range events {
		e.Type = cmp.Or(eventType, e.Type)
		e.ID = cmp.Or(id, e.ID, fmt.Sprintf("file_%.12x", sha256.Sum256(append([]byte(e.Type), e.Body...))))
		if events[i], err = asReceived(source, e); err != nil {
			return nil, err
		}
	}
	return events, nil
}

// asReceived returns the event as the door will read it, which can take the type from the body.
func asReceived(source provider.Source, e event.Event) (event.Event, error) {
	received, err := source.Scheme.Read(source.Scheme.Sign(e, ""), e.Body)
	if err != nil {
		sampleType, _ := source.Scheme.Sample()
		return e, fmt.Errorf("this provider puts an event's type in a header: give --type, as in --type %s", sampleType)
	}
	received.Source = source.Name
	return received, nil
}

// readJSON returns the values in a file, or on standard input for "-".
func readJSON(name string) (values []gjson.Result, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)))
	if err != nil {
		return nil, fmt.Errorf("%w; give a file of JSON in UTF-8", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("not JSON at line %d: %w", lineOfFault(text, decoder.InputOffset()), err)
		}
		values = append(values, gjson.ParseBytes(value))
	}
}

// lineOfFault is where the JSON value that follows the offset goes wrong.
func lineOfFault(text []byte, offset int64) int {
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[offset:], new(any))); ok {
		offset += fault.Offset - 1
	}
	return 1 + bytes.Count(text[:offset], []byte("\n"))
}
