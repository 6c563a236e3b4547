package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/testkit/local"
	"github.com/hookonce/hookonce/internal/testkit/samples"
)

func (c *Console) send(r *http.Request) (reply, error) {
	sample := r.PostFormValue("sample")
	if !slices.Contains(samples.Names(), sample) {
		return nil, notDone("There is no such sample.")
	}
	// A double click posts one form twice, and two payments would look like the fault that hookonce prevents.
	ctx := context.WithoutCancel(r.Context())
	once := sync.OnceValue(func() error { return c.playground.Send(ctx, sample) })
	if earlier, posted := c.sentForms.LoadOrStore(r.PostFormValue("form")+" "+sample, once); posted {
		once, _ = earlier.(func() error)
	}
	return redirect("/"), once()
}

// letter is an email in the mailbox, known by its time of arrival.
type letter struct {
	local.Email

	ID string
}

// Position is the letter's place in the mailbox.
func (l letter) Position() ops.Position { return ops.Position{Time: l.At, ID: l.ID} }

// letters returns the mailbox, newest first, and the letter that the request names.
func (c *Console) letters(r *http.Request) (letters []letter, named *letter) {
	for _, email := range slices.Backward(c.playground.Emails()) {
		l := letter{email, strconv.FormatInt(email.At.UnixNano(), 10)}
		if letters = append(letters, l); l.ID == r.FormValue("id") {
			named = &l
		}
	}
	return letters, named
}

type mailboxPage struct {
	listPage[letter]

	Open *letter
}

func (c *Console) mailbox(r *http.Request) (reply, error) {
	letters, open := c.letters(r)
	p := mailboxPage{listPage[letter]{Path: "mailbox", Query: queryOf(r)}, open}
	p.Query.Del("id")
	last := slices.IndexFunc(letters, func(l letter) bool { return l.ID == p.Query.page().After.ID })
	err := p.fill(ops.ListOf(letters[last+1:], nil), pageSize)
	if open == nil && len(p.Items) > 0 {
		p.Open = &p.Items[0]
	}
	return page{"mailbox", "mailbox", "Mailbox", p}, err
}

func (c *Console) mailPreview(r *http.Request) (reply, error) {
	if _, open := c.letters(r); open != nil {
		return preview(open.HTML), nil
	}
	return nil, errNoPage
}
