package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/hookonce/hookonce/worker/outbox"
)

// journal appends each message to the file in an address such as journal:/var/log/sales.
type journal struct{}

func (journal) Target(address string) (outbox.Target, bool) {
	return outbox.Target{}, strings.HasPrefix(address, "journal:")
}

func (journal) Send(_ context.Context, m outbox.Message) error {
	file, err := os.OpenFile(strings.TrimPrefix(m.Address, "journal:"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(string(m.Body) + "\n")
	if err = errors.Join(err, file.Close()); err != nil {
		return outbox.Uncertain(err)
	}
	return nil
}
