package cli

import (
	"context"
	"strconv"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

type statusCommand struct {
	stackSettings
	jsonFlag
}

func (*statusCommand) Help() string {
	return `On AWS the counts can lag by a minute.

  hookonce status
  hookonce status --json | jq -e '.events_failed == 0'`
}

func (c *statusCommand) Run(ctx context.Context, a *app) error {
	stack, err := c.operate(ctx)
	if err != nil {
		return err
	}
	status, err := stack.Status(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return writeJSON(a.stdout, status)
	}
	table := newTable(a.stdout)
	for _, row := range statusRows(status) {
		if row.count > 0 && row.next != "" {
			writeRow(table, row.name, strconv.Itoa(row.count), row.next)
		} else {
			writeRow(table, row.name, strconv.Itoa(row.count))
		}
	}
	return table.Flush()
}

// statusRow has a next step if what it counts waits for an operator.
type statusRow struct {
	name  string
	count int
	next  string
}

func statusRows(s ops.Status) []statusRow {
	return []statusRow{
		{"queued", s.Queued, ""},
		{"dead_letters", s.DeadLetters, "see `hookonce dlq list`"},
		{"events_failed", s.EventsFailed, "see `hookonce events list --state failed`"},
		{"effects_pending", s.EffectsPending, ""},
		{"effects_dead", s.EffectsDead, "see `hookonce effects list --state dead`"},
		{"effects_uncertain", s.EffectsUncertain, "see `hookonce effects list --state uncertain`"},
	}
}
