package console

import (
	"crypto/rand"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/table"
	"github.com/hookonce/hookonce/internal/testkit/samples"
	"github.com/hookonce/hookonce/worker/billing"
)

// The limits bound what the overview reads from the table.
const (
	chartLimit     = 1000
	attentionLimit = 3
	recentLimit    = 6
)

type overviewPage struct {
	Status                  ops.Status
	Chart                   chart
	Charted, Recent, Failed listing[ops.Event]
	Stuck                   listing[ops.Effect]
	Alerts                  listing[ops.Alert]

	// These are the playground's.
	Samples                    []string
	FormID                     string
	Payments                   listing[ops.Record]
	Duplicates, Emails, Orders int
}

// Healthy reports whether nothing needs attention. The lists count too, since they can be ahead of the counts.
func (p overviewPage) Healthy() bool {
	return len(p.Status.Problems())+len(p.Failed.Items)+len(p.Stuck.Items)+len(p.Alerts.Items) == 0
}

// tile shows one of the status's counts. Tone is the class that colours a count above zero.
type tile struct {
	Label, Link, Tone string
	Count             ops.Count
}

var tiles = map[string]tile{
	"queued":            {Label: "Queued"},
	"dead_letters":      {Label: "Dead letters", Tone: "dead"},
	"events_retrying":   {Label: "Retrying events", Link: "events?state=retrying", Tone: "retrying"},
	"events_failed":     {Label: "Failed events", Link: "events?state=failed", Tone: "failed"},
	"effects_pending":   {Label: "Pending effects", Link: "effects?state=pending"},
	"effects_dead":      {Label: "Dead effects", Link: "effects?state=dead", Tone: "dead"},
	"effects_uncertain": {Label: "Uncertain", Link: "effects?state=uncertain", Tone: "uncertain"},
	"alerts":            {Label: "Alerts", Link: "alerts", Tone: "alert"},
}

// Tiles has one for each count.
func (p overviewPage) Tiles() (shown []tile) {
	for _, count := range p.Status.Rows() {
		t := tiles[count.Name]
		if t.Count = count; count.N == 0 {
			t.Tone = ""
		}
		shown = append(shown, t)
	}
	return shown
}

func (c *Console) overview(r *http.Request) (reply, error) {
	var p overviewPage
	ctx, now := r.Context(), time.Now()
	var reads errgroup.Group
	reads.Go(func() (err error) { p.Status, err = c.stack.Status(ctx); return err })
	reads.Go(func() error { return c.fillEvents(ctx, &p.Recent, ops.EventFilter{}, recentLimit) })
	reads.Go(func() error {
		return p.Charted.fill(c.stack.Events(ctx, ops.EventFilter{States: chartStates, Since: now.Add(-chartWindow)}), chartLimit)
	})
	reads.Go(func() error {
		return c.fillEvents(ctx, &p.Failed, ops.EventFilter{States: []string{table.Failed, table.Retrying}}, attentionLimit)
	})
	reads.Go(func() error {
		return c.fillEffects(ctx, &p.Stuck, ops.EffectFilter{States: []string{table.Uncertain, table.Dead}}, attentionLimit)
	})
	reads.Go(func() error { return p.Alerts.fill(c.stack.Alerts(ctx, ops.Page{}), attentionLimit) })
	if g := c.playground; g != nil {
		p.FormID = rand.Text()
		p.Samples, p.Duplicates, p.Emails, p.Orders = samples.Names(), g.Duplicates(), len(g.Emails()), g.Orders()
		reads.Go(func() error {
			return p.Payments.fill(c.stack.Records(ctx, ops.RecordFilter{Kind: billing.KindPayment}), chartLimit)
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	p.Chart = newChart(p.Charted.Items, p.Charted.Next != nil, now)
	return page{"overview", "overview", "Overview", p}, nil
}
