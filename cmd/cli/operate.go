package cli

import (
	"context"
	"errors"
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

// The flags that the operator's commands share.

type jsonFlag struct {
	JSON bool `help:"Print one JSON object a line."`
}

type listFlags struct {
	jsonFlag
	Limit uint `default:"100" help:"Print at most this many; 0 prints all."`
}

type changeFlags struct {
	jsonFlag
	DryRun bool `help:"Print what would be done, and change nothing."`
}

type periodFlags struct {
	Since pastTime `placeholder:"WHEN" help:"Only from then on: an age (90m, 2h, 3d), a date in UTC, or a time in RFC 3339."`
	Until pastTime `placeholder:"WHEN" help:"Only before then."`
}

func (f periodFlags) given() bool { return !f.Since.at.IsZero() || !f.Until.at.IsZero() }

type paceFlag struct {
	Rate float64 `default:"20" help:"How many fall due each second."`
}

func (f paceFlag) pace() (ops.Pace, error) {
	if f.Rate >= 0.01 {
		return ops.Pace(f.Rate), nil
	}
	return 0, errors.New("--rate must be 0.01 or more")
}

// pastTime is a time given as such, or as an age.
type pastTime struct{ at time.Time }

func (p *pastTime) UnmarshalText(text []byte) (err error) {
	p.at, err = ops.ParseTime(string(text))
	return err
}

var errIDsAndFilter = errors.New("give IDs or flags that pick, not both")

// operate connects to a stack that exists.
func (s stackSettings) operate(ctx context.Context) (*ops.Stack, error) {
	cfg, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	stack := ops.New(cfg, s.Name)
	return stack, stack.Check(ctx)
}
