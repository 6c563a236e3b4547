package outbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"
)

// smtpPool holds the idle connections.
type smtpPool chan *smtpConn

type smtpConn struct {
	*smtp.Client
	socket net.Conn
	server string
	used   time.Time
}

// maxIdle is short because a connection that was dropped silently would cost an attempt its whole time-out.
const maxIdle = 20 * time.Second

func (p smtpPool) send(ctx context.Context, server *url.URL, from, to string, message []byte) error {
	c, err := p.begin(ctx, server, from)
	if err != nil {
		return Unavailable(fmt.Errorf("mail server %s: %w", server.Host, err))
	}
	if err := c.transmit(ctx, to, message); err != nil {
		_ = c.socket.Close()
		return err
	}
	c.used = time.Now()
	select {
	case p <- c:
	default:
		_ = c.socket.Close()
	}
	return nil
}

// begin returns a connection that has accepted the sender. Nothing up to there concerns one
// message, so every failure is worth a retry: a refused password can be mended.
func (p smtpPool) begin(ctx context.Context, server *url.URL, from string) (*smtpConn, error) {
	select {
	case c := <-p:
		if c.server == server.String() && time.Since(c.used) < maxIdle && c.until(ctx, func() error { return c.Mail("<" + from + ">") }) == nil {
			return c, nil
		}
		_ = c.socket.Close()
	default:
	}
	port := cmp.Or(server.Port(), map[string]string{"smtp": "587", "smtps": "465"}[server.Scheme])
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(server.Hostname(), port))
	if err != nil {
		return nil, err
	}
	c := &smtpConn{socket: socket, server: server.String()}
	err = c.until(ctx, func() error {
		if err := c.greet(server, from); err != nil {
			return err
		}
		return c.Mail("<" + from + ">")
	})
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return c, nil
}

// greet insists on TLS unless the connection stays on this machine. It gives the sender's domain
// as its name, since some relays refuse "localhost".
func (c *smtpConn) greet(server *url.URL, from string) (err error) {
	host, conn := server.Hostname(), c.socket
	secure := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if server.Scheme == "smtps" {
		conn = tls.Client(conn, secure)
	}
	if c.Client, err = smtp.NewClient(conn, host); err != nil {
		return err
	}
	c.SkipSMTPUTF8(true) // every address is ASCII, and the flag would make later servers refuse the message
	if err := c.Hello(domainOf(from)); err != nil {
		return err
	}
	if peer, _ := c.socket.RemoteAddr().(*net.TCPAddr); server.Scheme == "smtp" && (peer == nil || !peer.IP.IsLoopback()) {
		if err := c.StartTLS(secure); err != nil {
			return fmt.Errorf("TLS is required: %w", err)
		}
	}
	if server.User == nil {
		return nil
	}
	password, _ := server.User.Password()
	const securedAbove = true
	if _, offered := c.Extension("AUTH"); strings.Contains(offered, "LOGIN") && !strings.Contains(offered, "PLAIN") {
		return c.Auth(smtp.LoginAuth(server.User.Username(), password, host, securedAbove))
	}
	return c.Auth(smtp.PlainAuth("", server.User.Username(), password, host, securedAbove))
}

func (c *smtpConn) transmit(ctx context.Context, to string, message []byte) error {
	if err := c.until(ctx, func() error { return c.Rcpt("<" + to + ">") }); err != nil {
		return readRefusal(err)
	}
	var data io.WriteCloser
	err := c.until(ctx, func() (err error) {
		if data, err = c.Data(); err == nil {
			_, err = data.Write(message)
		}
		return err
	})
	if err != nil {
		return readRefusal(err)
	}
	// Close sends the final dot, before which no server delivers. Taking the lease only now keeps
	// short the time in which a crash leaves the email uncertain, and gives the dot a time-out of its own.
	if ctx, err = Lease(ctx, 0); err != nil {
		return err
	}
	var reply error
	_ = c.until(ctx, func() error { reply = data.Close(); return reply })
	if refusal, ok := errors.AsType[*textproto.Error](reply); reply == nil || ok && refusal.Code >= 400 {
		return readRefusal(reply)
	}
	return Uncertain(fmt.Errorf("no clear reply after the message went out: %w", reply))
}

// readRefusal tells a fault of the server or the account from a refusal of the message.
func readRefusal(err error) error {
	const closing, throttled, loginRequired = 421, 454, 530
	refusal, ok := errors.AsType[*textproto.Error](err)
	switch {
	case !ok:
		return err
	case slices.Contains([]int{closing, throttled, loginRequired}, refusal.Code) || accountFault.MatchString(refusal.Msg):
		return Unavailable(err)
	case refusal.Code >= 500:
		return Permanent(err)
	default:
		return Rejected(err)
	}
}

// until runs step, and cuts the connection if ctx ends first.
func (c *smtpConn) until(ctx context.Context, step func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := step()
	if !stop() {
		return ctx.Err()
	}
	return err
}

func (p smtpPool) hangUp() {
	for {
		select {
		case c := <-p:
			_ = c.socket.Close()
		default:
			return
		}
	}
}
