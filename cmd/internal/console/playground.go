package console

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/internal/testkit/samples"
)

func (c *console) send(r *http.Request) (reply, error) {
	sample := r.PostFormValue("sample")
	if !slices.Contains(samples.Names(), sample) {
		return nil, notDone("There is no such sample.")
	}
	return redirect("/?done=sample"), c.playground.Send(r.Context(), sample)
}

// letter is an email in the mailbox, known by its time of arrival.
type letter struct {
	local.Email

	ID string
}

// letters returns the newest emails first, and the one that the request names or else the newest.
func (c *console) letters(r *http.Request) (letters listing[letter], open *letter) {
	for _, email := range slices.Backward(c.playground.Emails()) {
		l := letter{email, strconv.FormatInt(email.At.UnixNano(), 10)}
		if open == nil || l.ID == r.FormValue("id") {
			open = &l
		}
		if letters.More = len(letters.Items) == listLimit; !letters.More {
			letters.Items = append(letters.Items, l)
		}
	}
	return letters, open
}

func (c *console) mailbox(r *http.Request) (reply, error) {
	letters, open := c.letters(r)
	return page{"mailbox", "mailbox", "Mailbox", map[string]any{"Letters": letters, "Open": open}}, nil
}

func (c *console) mailPreview(r *http.Request) (reply, error) {
	if _, open := c.letters(r); open != nil {
		return preview(open.HTML), nil
	}
	return nil, errNoPage
}
