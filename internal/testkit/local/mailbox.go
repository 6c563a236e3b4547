package local

import (
	"bytes"
	"context"
	"io"
	"mime"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/emersion/go-smtp"
	"github.com/wneessen/go-mail"
)

// kept is how many of the latest emails and calls the stand-ins remember.
const kept = 10_000

// Email is a message that the mailbox took.
type Email struct {
	At                            time.Time
	From, To, Subject, Text, HTML string
	// Raw is the message as it was sent.
	Raw []byte
}

// Mailbox is an SMTP server on loopback that delivers nothing.
type Mailbox struct {
	// URL is the value for HOOKONCE_MAIL_URL.
	URL string

	server *smtp.Server
	emails history[Email]
}

// NewMailbox starts a mailbox. If arrived is not nil, it is called with each email before the server replies.
func NewMailbox(ctx context.Context, arrived func(Email)) (*Mailbox, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &Mailbox{URL: "smtp://" + listener.Addr().String(), emails: history[Email]{arrived: arrived}}
	m.server = smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{box: m}, nil }))
	go func() { _ = m.server.Serve(listener) }()
	return m, nil
}

// Emails returns what has arrived, oldest first.
func (m *Mailbox) Emails() []Email { return m.emails.all() }

// Add puts in emails that arrived earlier, without telling of them.
func (m *Mailbox) Add(emails ...Email) { m.emails.remember(emails...) }

// Close stops the server.
func (m *Mailbox) Close() { _ = m.server.Close() }

type session struct {
	box      *Mailbox
	from, to string
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error { s.from = from; return nil }
func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error   { s.to = to; return nil }
func (*session) Reset()                                        {}
func (*session) Logout() error                                 { return nil }

func (s *session) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	message, err := mail.EMLToMsgFromReader(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	email := Email{At: time.Now(), From: s.from, To: s.to, Raw: raw}
	for _, subject := range message.GetGenHeader(mail.HeaderSubject) {
		email.Subject, _ = new(mime.WordDecoder).DecodeHeader(subject)
	}
	for _, part := range message.GetParts() {
		content, _ := part.GetContent()
		if part.GetContentType() == mail.TypeTextHTML {
			email.HTML = string(content)
		} else {
			email.Text = string(content)
		}
	}
	s.box.emails.add(email)
	return nil
}

// history remembers the latest arrivals.
type history[T any] struct {
	arrived func(T)
	mu      sync.Mutex
	items   []T
}

func (h *history[T]) add(item T) {
	h.remember(item)
	if h.arrived != nil {
		h.arrived(item)
	}
}

func (h *history[T]) remember(items ...T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.items = append(h.items, items...)
	h.items = h.items[max(len(h.items)-kept, 0):]
}

func (h *history[T]) all() []T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.items)
}
