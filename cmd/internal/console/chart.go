package console

import (
	"time"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
)

// The chart's drawing is chartBars wide and chartHeight high, and is stretched to its box.
const (
	chartBars   = 48
	chartHeight = 100.0
)

var chartSteps = []time.Duration{
	5 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
}

// chartStates are those that a worker gives.
var chartStates = []string{table.Applied, table.Unhandled, table.Retrying, table.Failed}

// chartWindow is as far back as the longest step reaches.
const chartWindow = (chartBars - 1) * 30 * time.Minute

// chart counts events by the time of their claim, stacked by state.
type chart struct {
	Blocks []block
	Totals []total
	Peak   int
	// First is the first bar that is drawn, and Bars is how many are.
	First, Bars int
	Step, Reach string
}

type block struct {
	X, Y, Height float64
	State        string
	Count        int
	From         time.Time
}

type total struct {
	State string
	Count int
}

// newChart takes events in the chartStates, newest first, and zooms in as far as the oldest allows.
// If the events were cut short, the chart begins at the oldest, since empty bars before it would be untrue.
func newChart(events []ops.Event, cut bool, now time.Time) chart {
	var step time.Duration
	for _, step = range chartSteps {
		if len(events) == 0 || now.Sub(events[len(events)-1].Claimed) < (chartBars-1)*step {
			break
		}
	}
	c := chart{Step: ops.Span(step)}
	start := now.Truncate(step).Add(-(chartBars - 1) * step)

	var heights [chartBars]int
	counts := map[string]*[chartBars]int{}
	for _, state := range chartStates {
		counts[state] = new([chartBars]int)
	}
	for _, e := range events {
		bar := min(max(e.Claimed.Sub(start)/step, 0), chartBars-1) // a worker's clock may be ahead
		counts[e.State][bar]++
		heights[bar]++
		if cut {
			c.First = int(bar)
		}
		c.Peak = max(c.Peak, heights[bar])
	}

	c.Bars = chartBars - c.First
	c.Reach = ops.Span(time.Duration(c.Bars) * step)

	var stacked [chartBars]float64
	for _, state := range chartStates {
		sum := 0
		for bar, count := range counts[state] {
			if sum += count; count > 0 {
				height := chartHeight * float64(count) / float64(c.Peak)
				stacked[bar] += height
				c.Blocks = append(c.Blocks, block{float64(bar), chartHeight - stacked[bar], height, state, count, start.Add(time.Duration(bar) * step)})
			}
		}
		c.Totals = append(c.Totals, total{state, sum})
	}
	return c
}
