package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// figure is one thing that is measured.
type figure struct{ name, format string }

type figures map[figure]float64

// column is the figures of one side of a comparison.
type column struct {
	name string
	figures
}

// target is what a table's last column must reach. A relative one compares it with the first.
type target struct {
	text     string
	relative bool
	met      func(first, last float64) bool
}

func timesLess(n float64) *target {
	return &target{fmt.Sprintf("%g× less", n), true, func(first, last float64) bool { return last*n <= first }}
}

func timesMore(n float64) *target {
	return &target{fmt.Sprintf("%g× more", n), true, func(first, last float64) bool { return last >= first*n }}
}

func atMostTimes(n float64) *target {
	return &target{fmt.Sprintf("at most %g×", n), true, func(first, last float64) bool { return last <= first*n }}
}

func atLeastTimes(n float64) *target {
	return &target{fmt.Sprintf("at least %g×", n), true, func(first, last float64) bool { return last >= first*n }}
}

func atMost(n float64) *target {
	return &target{fmt.Sprintf("at most %g", n), false, func(_, last float64) bool { return last <= n }}
}

func atLeast(n float64) *target {
	return &target{fmt.Sprintf("at least %g", n), false, func(_, last float64) bool { return last >= n }}
}

func under(n float64) *target {
	return &target{fmt.Sprintf("under %g", n), false, func(_, last float64) bool { return last < n }}
}

var none = &target{"0", false, func(_, last float64) bool { return last == 0 }}

// row is a figure and its target, which may be nil.
type row struct {
	figure figure
	target *target
}

// report prints Markdown, and remembers the targets that were missed.
type report struct {
	out    io.Writer
	missed []string
}

func (r *report) table(title, method string, columns []column, rows []row) {
	fmt.Fprintf(r.out, "\n### %s\n\n%s\n\n", title, method)
	header := []string{""}
	for _, c := range columns {
		header = append(header, c.name)
	}
	compared := len(columns) == 2
	if compared {
		header = append(header, "Ratio")
	}
	targeted := slices.ContainsFunc(rows, func(r row) bool { return r.target != nil })
	if targeted {
		header = append(header, "Target", "Met")
	}
	r.line(header)
	fmt.Fprintf(r.out, "|%s\n", strings.Repeat("---|", len(header)))

	for _, row := range rows {
		cells := []string{row.figure.name}
		for _, c := range columns {
			cells = append(cells, c.cell(row.figure))
		}
		first, hasFirst := columns[0].figures[row.figure]
		last, hasLast := columns[len(columns)-1].figures[row.figure]
		if compared {
			cells = append(cells, ratio(first, last))
		}
		switch t := row.target; {
		case !targeted:
		case t == nil:
			cells = append(cells, "", "")
		case t.relative && (!compared || !hasFirst):
			cells = append(cells, t.text, "not compared")
		case hasLast && t.met(first, last):
			cells = append(cells, t.text, "yes")
		default:
			cells = append(cells, t.text, "**no**")
			r.missed = append(r.missed, fmt.Sprintf("%s: %s: %s", title, row.figure.name, t.text))
		}
		r.line(cells)
	}
}

func (r *report) line(cells []string) { fmt.Fprintf(r.out, "| %s |\n", strings.Join(cells, " | ")) }

func (f figures) cell(of figure) string {
	if value, ok := f[of]; ok {
		return fmt.Sprintf(of.format, value)
	}
	return "–"
}

func ratio(first, last float64) string {
	switch {
	case first <= 0 || last <= 0:
		return ""
	case first == last:
		return "equal"
	case last < first:
		return fmt.Sprintf("%.2f× less", first/last)
	default:
		return fmt.Sprintf("%.2f× more", last/first)
	}
}

// percentile takes the nearest rank, and is 0 for no values.
func percentile(values []float64, p int) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)*p+99)/100-1]
}

// medians reduces several rounds to one. A figure that a round lacks counts as 0 there.
func medians(rounds []figures) figures {
	out := figures{}
	for _, round := range rounds {
		for f := range round {
			values := make([]float64, len(rounds))
			for i, r := range rounds {
				values[i] = r[f]
			}
			slices.Sort(values)
			out[f] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
		}
	}
	return out
}

func (h *harness) describeMachine(ctx context.Context) error {
	model, err := procField("cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH // ARM kernels name no model
	}
	memory, err := procMiB("meminfo", "MemTotal")
	if err != nil {
		return fmt.Errorf("the harness needs Linux's /proc: %w", err)
	}
	versions := runtime.Version()
	if !h.alone {
		node, err := exec.CommandContext(ctx, "node", "--version").Output()
		if err != nil {
			return fmt.Errorf("the peer needs Node.js on PATH; install it, or pass -alone: %w", err)
		}
		versions += ", Node.js " + strings.TrimSpace(string(node))
	}
	fmt.Fprintf(h.out, "Hardware: %s, %d cores shared by the stack, the emulator and the senders, %.0f GiB; %s.\n",
		model, runtime.NumCPU(), memory/1024, versions)
	fmt.Fprintf(h.out, "AWS is the kumo emulator, with %d ms added to each call. Seed %d; rounds: %d (medians).\n",
		callLatency.Milliseconds(), h.seed, h.rounds)
	return nil
}
