// The tests' own certificate is the only one that they trust.
//go:debug x509usefallbackroots=1

package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
	"github.com/hookonce/hookonce/internal/testkit/local"
)

const hangUp = "hang up"

// scriptedServer speaks SMTP with the given replies in place of its usual ones. "." is the end of
// the message. It counts the messages that it has read whole.
func scriptedServer(t *testing.T, replies map[string]string) (address string, taken *atomic.Int32) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	taken = new(atomic.Int32)
	converse := func(c *textproto.Conn) {
		defer c.Close()
		for verb := "greeting"; ; {
			reply, scripted := replies[verb]
			if !scripted {
				reply = cmp.Or(map[string]string{"greeting": "220 ready", "DATA": "354 go on", "AUTH": "235 ok"}[verb], "250 ok")
			}
			if reply == hangUp || c.PrintfLine("%s", reply) != nil {
				return
			}
			if strings.HasPrefix(reply, "354") {
				if _, err := c.ReadDotBytes(); err != nil {
					return
				}
				taken.Add(1)
				verb = "."
			} else if line, err := c.ReadLine(); err == nil {
				verb, _, _ = strings.Cut(line, " ")
			} else {
				return
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go converse(textproto.NewConn(conn))
		}
	}()
	return listener.Addr().String(), taken
}

func TestWhatEachSMTPReplyMakesOfAnEmail(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ verb, reply, state string }{
		{".", "250 queued", table.Sent},
		{".", hangUp, table.Uncertain},
		{".", "what?", table.Uncertain},
		{".", "451 later", table.Pending},
		{".", "554 spam", table.Dead},
		{"greeting", hangUp, table.Pending},
		{"AUTH", "535 wrong password", table.Pending},
		{"MAIL", "550 sender not verified", table.Pending},
		{"RCPT", "550 no buyer@example.com here", table.Dead},
		{"RCPT", "452 later", table.Pending},
		{"DATA", hangUp, table.Pending},
	} {
		t.Run(c.verb+" "+c.reply, func(t *testing.T) {
			address, taken := scriptedServer(t, map[string]string{c.verb: c.reply})
			r := newRig(t, Config{MailURL: "smtp://user:hush@" + address})
			e := r.try(emailEffect(Email{}))
			r.wantState(e, c.state)
			if c.state != table.Pending {
				before := taken.Load()
				r.sweepAll()
				r.attempt(t.Context(), job{id: e.ID})
				if taken.Load() != before || before > 1 {
					t.Errorf("the server took the message %d times", taken.Load())
				}
			}
			if shown := r.log.String(); strings.Contains(shown+e.Error, "hush") || strings.Contains(shown, "buyer@") {
				t.Errorf("it shows %s", shown)
			}
		})
	}
}

// remote makes a loopback connection pass for one to another machine.
type remote struct{ net.Conn }

func (remote) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func TestMailDoesNotLeaveTheMachineWithoutTLS(t *testing.T) {
	t.Parallel()
	address, _ := scriptedServer(t, map[string]string{"STARTTLS": "502 not here"})
	c := smtpConn{socket: remote{must(net.Dial("tcp", address))}}
	defer c.socket.Close()
	if err := c.greet(must(url.Parse("smtp://user:hush@mail.example.com")), "billing@example.com"); err == nil || !strings.Contains(err.Error(), "TLS is required") {
		t.Errorf("got %v", err)
	}
}

func TestMailLogsInOverTLSAndChecksTheCertificate(t *testing.T) {
	t.Parallel()
	https := httptest.NewTLSServer(nil) // for its certificate, which names example.com
	https.Close()
	roots := x509.NewCertPool()
	roots.AddCert(https.Certificate())
	trustOnce.Do(func() { x509.SetFallbackRoots(roots) })

	for _, scheme := range []string{"smtp", "smtps"} {
		logins := make(chan string, 1)
		server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return loginSession{conn: c, logins: logins}, nil }))
		server.TLSConfig, server.ErrorLog = &tls.Config{Certificates: https.TLS.Certificates}, log.New(io.Discard, "", 0)
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		if scheme == "smtps" {
			listener = tls.NewListener(listener, server.TLSConfig)
		}
		go func() { _ = server.Serve(listener) }()
		greet := func(host string) error {
			c := smtpConn{socket: remote{must(net.Dial("tcp", listener.Addr().String()))}}
			defer c.socket.Close()
			return c.greet(must(url.Parse(scheme+"://user:hu%2Fsh@"+host)), "billing@shop.example")
		}
		if err := greet("other.example"); err == nil || len(logins) > 0 {
			t.Errorf("%s: logged in to a server with another's certificate", scheme)
		}
		if err := greet("example.com"); err != nil || <-logins != "shop.example user hu/sh" {
			t.Errorf("%s: got %v", scheme, err)
		}
		_ = server.Close()
	}
}

var trustOnce sync.Once

// loginSession reports a login, which go-smtp allows only over TLS.
type loginSession struct {
	smtp.Session
	conn   *smtp.Conn
	logins chan string
}

func (loginSession) AuthMechanisms() []string { return []string{sasl.Plain} }
func (loginSession) Logout() error            { return nil }

func (s loginSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		s.logins <- s.conn.Hostname() + " " + user + " " + password
		return nil
	}), nil
}

func TestAnEmailArrivesAsWrittenAndItsSubjectAddsNoHeader(t *testing.T) {
	t.Parallel()
	box := must(local.NewMailbox(t.Context(), nil))
	defer box.Close()
	r := newRig(t, Config{MailURL: box.URL})
	r.try(emailEffect(Email{Subject: "€5\r\nBcc: other@example.com", Text: "Grüße\n.\nend", HTML: "<p>Grüße</p>"}))
	r.try(emailEffect(Email{To: "o'second+tag@example.com", Text: "Only text."}))

	got := box.Emails()[0]
	header := must(mail.ReadMessage(bytes.NewReader(got.Raw))).Header
	if header.Get("Bcc") != "" || got.Subject != "€5 Bcc: other@example.com" || must(header.AddressList("From"))[0].Name != "Café" ||
		!strings.Contains(got.Text, "Grüße\r\n.\r\nend") || !strings.Contains(got.HTML, "<p>Grüße</p>") {
		t.Errorf("got %+v\n%s", got.Subject, got.Raw)
	}
	if second := box.Emails()[1]; second.To != "o'second+tag@example.com" || strings.TrimSpace(second.Text) != "Only text." {
		t.Errorf("got %s", second.Raw)
	}
	for _, address := range []string{"", "buyer", "a@example.com, b@example.com", "A <a@example.com>", "a@example.com\r\nRCPT TO:<b@example.com>", "ü@example.com"} {
		if UsableAddress(address) {
			t.Errorf("%q counts as usable", address)
		}
	}
}

func TestAnEmailWhoseLeaseExpiredIsUncertainAndNotSent(t *testing.T) {
	t.Parallel()
	address, taken := scriptedServer(t, nil)
	r := newRig(t, Config{MailURL: "smtp://" + address})
	e := r.store(emailEffect(Email{}), due, func(e *Effect) { e.Leased = true })
	r.sweepAll()
	if r.wantState(e, table.Uncertain); taken.Load() != 0 {
		t.Error("it was sent again")
	}
	// A holder that was only paused can still say what happened.
	must(0, r.write(t.Context(), e.Token, r.outcome(e, nil)))
	r.wantState(e, table.Sent)
}

func TestRacersForOneEmailSendItOnce(t *testing.T) {
	t.Parallel()
	address, taken := scriptedServer(t, nil)
	r := newRig(t, Config{MailURL: "smtp://" + address})
	e := r.store(emailEffect(Email{}), due)
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() { r.attempt(t.Context(), job{id: e.ID, effect: &e}) })
	}
	racers.Wait()
	if r.wantState(e, table.Sent); taken.Load() != 1 {
		t.Errorf("it was sent %d times", taken.Load())
	}
}

func TestADrainWaitsForAnEmailUnderWayAndKeepsItsLease(t *testing.T) {
	t.Parallel()
	arrived, reply := make(chan struct{}), make(chan struct{})
	box := must(local.NewMailbox(t.Context(), func(local.Email) { close(arrived); <-reply }))
	defer box.Close()
	r := newRig(t, Config{MailURL: box.URL})
	r.host.Lease = 2 * time.Second
	e := r.store(emailEffect(Email{}))
	r.Start([]Effect{e})
	<-arrived

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var draining sync.WaitGroup
	draining.Go(func() { r.Drain(ended) })
	first := r.read(e).Due
	awstest.Eventually(t, "the lease is renewed", func() bool { return r.read(e).Due.After(first) })
	close(reply)
	draining.Wait()
	r.wantState(e, table.Sent)
}

func TestWhatEachSESReplyMakesOfAnEmail(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		reply func(awstest.Call) awstest.Reply
		state string
	}{
		{awstest.Call.Forward, table.Sent},
		{func(awstest.Call) awstest.Reply { return awstest.Lost }, table.Uncertain},
		{func(awstest.Call) awstest.Reply { return awstest.Error(500, "InternalFailure") }, table.Uncertain},
		{func(awstest.Call) awstest.Reply { return awstest.Error(429, "TooManyRequestsException") }, table.Pending},
		{func(awstest.Call) awstest.Reply { return awstest.Error(403, "AccessDeniedException") }, table.Pending},
		{func(awstest.Call) awstest.Reply { return awstest.Error(400, "MessageRejected") }, table.Dead},
	} {
		r := newRig(t, Config{MailURL: "ses://"})
		var sends atomic.Int32
		r.Intercept(func(call awstest.Call) awstest.Reply {
			if call.Op != "SendEmail" {
				return call.Forward()
			}
			sends.Add(1)
			return c.reply(call)
		})
		if r.wantState(r.try(emailEffect(Email{})), c.state); sends.Load() != 1 {
			t.Errorf("%s: SES was called %d times", c.state, sends.Load())
		}
	}

	r := newRig(t, Config{MailURL: "ses://"})
	unreachable := r.AWS
	unreachable.BaseEndpoint = new("http://127.0.0.1:1")
	r.mail.ses = newSESSender(unreachable)
	r.wantState(r.try(emailEffect(Email{})), table.Pending)
}
