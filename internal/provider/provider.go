// Package provider holds the signature schemes of webhook providers, one to a file, and reads the
// setting that gives them names and secrets.
package provider

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/event"
)

// Scheme is how one kind of provider signs its webhooks, and where it puts an event's ID and type.
type Scheme interface {
	// CheckSecret returns an error, which does not repeat the secret, if the scheme cannot use it.
	CheckSecret(secret string) error
	// Verify returns nil if the secret signed the request, and ErrNoMatch if another one may have.
	Verify(header http.Header, body []byte, secret string) error
	// Read returns the event in a verified request.
	Read(header http.Header, body []byte) (event.Event, error)
	// Sign returns the headers with which the provider would send the event.
	Sign(e event.Event, secret string) http.Header
	// Sample returns the type and the body of a typical event.
	Sample() (eventType, body string)
}

// Schemes holds every scheme under the name that the setting uses.
var Schemes = map[string]Scheme{"standard": standard{}, "github": github{}, "shopify": shopify{}}

// ErrNoMatch means that the signature is not the one that the secret makes.
var ErrNoMatch = errors.New("the signature matches no secret of this source, or the body was changed on the way")

// Source is one provider's endpoint.
type Source struct {
	Name   string
	Scheme Scheme
	// Secrets is one or more secrets with commas between them, or "ssm:/path".
	Secrets string
}

// Parse reads NAME=SCHEME:SECRETS entries with white space between them. Its errors repeat no secret.
func Parse(text string) (sources []Source, err error) {
	for i, entry := range strings.Fields(text) {
		name, rest, _ := strings.Cut(entry, "=")
		schemeName, secrets, _ := strings.Cut(rest, ":")
		scheme, known := Schemes[schemeName]
		if !known {
			return nil, fmt.Errorf("entry %d is not NAME=SCHEME:SECRET; the schemes are %s, and a secret with spaces must be given as ssm:/path",
				i+1, strings.Join(slices.Sorted(maps.Keys(Schemes)), ", "))
		}
		if err := CheckName(name); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if slices.ContainsFunc(sources, func(s Source) bool { return s.Name == name }) {
			return nil, fmt.Errorf("%s is named twice; to give it several secrets, put commas between them", name)
		}
		if runsOn(secrets) {
			return nil, fmt.Errorf("%s: entries are separated by spaces or line breaks, not by commas", name)
		}
		sources = append(sources, Source{name, scheme, secrets})
	}
	return sources, nil
}

// runsOn reports whether a further entry has been joined to the secrets.
func runsOn(secrets string) bool {
	for name := range Schemes {
		if strings.Contains(secrets, "="+name+":") {
			return true
		}
	}
	return false
}

// ParseSecrets splits a list of the source's secrets, and checks each.
func (s Source) ParseSecrets(list string) (secrets []string, err error) {
	for secret := range strings.SplitSeq(list, ",") {
		switch secret = strings.TrimSpace(secret); {
		case secret == "":
			continue
		case secret == "SECRET" || strings.Contains(secret, "…"):
			return nil, errors.New("this is a placeholder from the manual; give the real secret")
		case strings.HasPrefix(secret, "ssm:"):
			return nil, errors.New("ssm:/path must stand alone; put all the secrets in that parameter")
		}
		if err := s.Scheme.CheckSecret(secret); err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	if len(secrets) == 0 {
		return nil, errors.New("the secret is empty")
	}
	return secrets, nil
}

// CheckPattern returns an error for a pattern of this source that is known to match none of its events.
func (s Source) CheckPattern(pattern string) error {
	eventType, ofSource := strings.CutPrefix(pattern, s.Name+":")
	if g, isGitHub := s.Scheme.(github); isGitHub && ofSource {
		if err := g.checkPattern(s.Name, eventType); err != nil {
			return fmt.Errorf("nothing can match %s: %w", pattern, err)
		}
	}
	return nil
}

// Verify returns nil if any of the secrets signed the request.
func (s Source) Verify(header http.Header, body []byte, secrets []string) error {
	for _, secret := range secrets {
		if err := s.Scheme.Verify(header, body, secret); !errors.Is(err, ErrNoMatch) {
			return err
		}
	}
	return ErrNoMatch
}

func mac(body []byte, secret string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write(body)
	return h.Sum(nil)
}

// compare checks a signature header in constant time.
func compare(header http.Header, name, want string) error {
	switch got := header.Get(name); {
	case got == "":
		return fmt.Errorf("the request has no %s header; give the webhook a secret at the provider", name)
	case !hmac.Equal([]byte(got), []byte(want)):
		return ErrNoMatch
	default:
		return nil
	}
}

func requireHeaders(header http.Header, names ...string) error {
	for _, name := range names {
		if header.Get(name) == "" {
			return fmt.Errorf("the request has no %s header", name)
		}
	}
	return nil
}
