package worker

import (
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/delivery"
	"github.com/hookonce/hookonce/internal/limit"
)

// SESQueue makes the worker consume the queue to which the configuration set of SES reports, through
// SNS or EventBridge. A report proves that SES took an email, and so settles one that is uncertain.
// Only SES may be able to write to the queue.
func (m *Mux) SESQueue(url string) { m.addQueue(url, &sesReader{}) }

// sesReader notes each report on its email's effect. A report makes no event, because noting it
// twice changes nothing, and storing it would keep one more copy of the recipient's address.
type sesReader struct{ outbox *delivery.Outbox }

// connectSES gives the reader the outbox, which does not exist yet when queues are registered.
func (w *Worker) connectSES() {
	for _, outside := range w.mux.queues {
		if ses, ok := outside.reader.(*sesReader); ok {
			ses.outbox = w.outbox
		}
	}
}

func (*sesReader) Source() string { return "ses" }

func (r *sesReader) Read(ctx context.Context, m Message) (event.Event, error) {
	report := gjson.ParseBytes(m.Body)
	if sns, err := event.FromSNS(m.Body); err == nil {
		report = gjson.ParseBytes(sns.Content())
	} else if isEventBridge(report) {
		report = report.Get("detail")
	}
	// SES also sends a line of text when it is set up, and reports on other programs' emails.
	effectID, kind := report.Get("mail.tags.hookonce-effect.0").Str, report.Get("eventType").Str
	if limit.CheckLabel("effect", effectID) != nil || kind == "" {
		return event.Event{}, ErrIgnore
	}
	if err := r.outbox.Report(ctx, effectID, "SES: "+kind, sesFailure(kind, report)); err != nil {
		return event.Event{}, err
	}
	return event.Event{}, errNoted
}

// sesFailure says what went wrong, if anything did. It leaves out the receiving server's own answer,
// which often repeats the recipient's address.
func sesFailure(kind string, report gjson.Result) string {
	var words []string
	switch kind {
	case "Bounce":
		words = []string{"the email bounced", report.Get("bounce.bounceType").Str, report.Get("bounce.bounceSubType").Str}
	case "Complaint":
		words = []string{"the recipient complained", report.Get("complaint.complaintFeedbackType").Str}
	case "Reject":
		words = []string{"SES rejected the email after taking it", report.Get("reject.reason").Str}
	}
	return strings.TrimRight(strings.Join(words, ": "), ": ")
}
