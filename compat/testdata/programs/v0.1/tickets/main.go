// Command tickets is hookonce with one more handler, which issues a ticket for each paid Checkout Session.
//
// It has all of hookonce's commands and settings. Besides hookonce's own table it needs one named
// "shows", with the string partition key "id", in which it counts the tickets sold.
package main

import (
	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/worker/billing"
)

func main() { cli.Main(billing.Register, tickets) }
