package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookonce/hookonce/internal/queue"
	"github.com/hookonce/hookonce/worker"
)

// queueSettings name the queues that a worker reads besides the stack's own two.
type queueSettings struct {
	Queues      string `env:"HOOKONCE_QUEUES" placeholder:"QUEUES" help:"Your own SQS queues: NAME=URL, NAME=URL,key=attribute:NAME or NAME=URL,key=body:PATH, with white space between them."`
	StripeQueue string `env:"HOOKONCE_STRIPE_QUEUE" placeholder:"URL" help:"The queue to which EventBridge sends Stripe's events. Nothing else may be able to write to it."`
	SESQueue    string `name:"ses-queue" env:"HOOKONCE_SES_QUEUE" placeholder:"URL" help:"The queue to which SES reports on the emails that it sends."`
}

func (s queueSettings) given() bool { return s != queueSettings{} }

// readers returns what registers the queues of a stack. It must run before handlers that name them.
func (s queueSettings) readers(stack string, stripeTestMode bool) func(*worker.Mux) {
	return func(m *worker.Mux) {
		usable := func(setting, url string) bool {
			err := checkQueueURL(stack, url)
			if err != nil {
				m.Fail(fmt.Errorf("%s: %w", setting, err))
			}
			return err == nil
		}
		if s.StripeQueue != "" && usable("HOOKONCE_STRIPE_QUEUE", s.StripeQueue) {
			m.StripeQueue(s.StripeQueue, stripeTestMode)
		}
		if s.SESQueue != "" && usable("HOOKONCE_SES_QUEUE", s.SESQueue) {
			m.SESQueue(s.SESQueue)
		}
		for i, entry := range strings.Fields(s.Queues) {
			setting := fmt.Sprintf("HOOKONCE_QUEUES: entry %d", i+1)
			if url, reader, err := parseQueueEntry(entry); err != nil {
				m.Fail(fmt.Errorf("%s: %w", setting, err))
			} else if usable(setting, url) {
				m.Queue(url, reader)
			}
		}
	}
}

func parseQueueEntry(entry string) (url string, reader worker.Reader, err error) {
	name, rest, named := strings.Cut(entry, "=")
	url, option, hasOption := strings.Cut(rest, ",")
	key, isKey := strings.CutPrefix(option, "key=")
	if !named || hasOption && (!isKey || key == "") {
		return "", nil, errors.New("it is not NAME=URL or NAME=URL,key=KEY; entries are separated by spaces or line breaks")
	}
	reader, err = worker.NewReader(name, key)
	return url, reader, err
}

func checkQueueURL(stack, url string) error {
	address, err := queue.ParseURL(url)
	isOwn := func(kind queue.Kind) bool {
		return address.Name == kind.Name(stack) || address.Name == kind.DeadName(stack)
	}
	if err == nil && slices.ContainsFunc(queue.Kinds, isOwn) {
		return fmt.Errorf("%s is one of the stack's own queues, which need no setting", address.Name)
	}
	return err
}
