//go:build !deploy

package cli

import (
	"strings"
	"testing"
)

func TestDevLeavesThisMachineOnlyWhenAskedTo(t *testing.T) {
	t.Parallel()
	for setting, set := range map[string]func(*devCommand){
		"HOOKONCE_ROUTES":       func(c *devCommand) { c.Routes, c.SigningSecret = "*=https://orders.example.invalid/", "whsec_own" },
		"HOOKONCE_DATABASE_URL": func(c *devCommand) { c.DatabaseURL = "postgres://db.example.invalid/app" },
		"HOOKONCE_ASK_STRIPE":   func(c *devCommand) { c.AskStripe, c.StripeMode = true, "live" },
	} {
		var c devCommand
		set(&c)
		if err := c.checkLocal(); err == nil || !strings.HasPrefix(err.Error(), setting) {
			t.Errorf("%s gives %v", setting, err)
		}
		if c.AllowRemote = true; c.checkLocal() != nil {
			t.Errorf("%s gives %v although it is allowed", setting, c.checkLocal())
		}
	}
	c := devCommand{AllowRemote: true}
	if c.Routes = "*=https://orders.example.invalid/"; c.checkLocal() == nil {
		t.Error("calls to another machine would be signed with the public secret")
	}
}
