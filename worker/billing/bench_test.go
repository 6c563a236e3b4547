package billing

import (
	"testing"

	"github.com/hookonce/hookonce/internal/testkit/samples"
)

// BenchmarkPayment books a first payment_intent.succeeded, with the encoding of its records and facts.
func BenchmarkPayment(b *testing.B) {
	bodies, _ := samples.Story("payment", false)
	e := parsedBody(b, bodies[0])
	for name, mail := range map[string]*mailer{"mail off": {}, "mail on": testMailer} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := (settings{mail: mail}).book(e, newBooks(b)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
