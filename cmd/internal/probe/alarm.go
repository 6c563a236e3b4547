package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/hookonce/hookonce/cmd/internal/ops"
)

// FireAlarm sets off the stack's test alarm, which CloudWatch resets at its next evaluation. Only the person who gets
// the notification can tell that it arrived.
func FireAlarm(ctx context.Context, cfg aws.Config, stack string) ops.Finding {
	name := stack + "-test"
	subscribers, err := fire(ctx, cfg, name)
	return ops.Found("probe alarm", err, fmt.Sprintf("%s is fired; its notification should reach %s within a minute", name, strings.Join(subscribers, ", ")))
}

func fire(ctx context.Context, cfg aws.Config, name string) (subscribers []string, err error) {
	alarms := cloudwatch.NewFromConfig(cfg)
	found, err := alarms.DescribeAlarms(ctx, &cloudwatch.DescribeAlarmsInput{AlarmNames: []string{name}})
	if err != nil {
		return nil, err
	}
	if len(found.MetricAlarms) == 0 || len(found.MetricAlarms[0].AlarmActions) == 0 {
		return nil, fmt.Errorf("there is no alarm %s that reports to a topic; run `terraform apply`, which makes it", name)
	}
	if subscribers, err = confirmedSubscribers(ctx, cfg, found.MetricAlarms[0].AlarmActions[0]); err != nil {
		return nil, err
	}
	// CloudWatch notifies only on a change of state, and an earlier probe may have left the alarm on.
	for _, state := range []types.StateValue{types.StateValueOk, types.StateValueAlarm} {
		_, err := alarms.SetAlarmState(ctx, &cloudwatch.SetAlarmStateInput{
			AlarmName: &name, StateValue: state, StateReason: new("A test by hookonce doctor. Nothing is wrong."),
		})
		if err != nil {
			return nil, err
		}
	}
	return subscribers, nil
}

// confirmedSubscribers names any subscriber but a mailbox by its protocol, since a URL can hold a token.
func confirmedSubscribers(ctx context.Context, cfg aws.Config, topic string) (subscribers []string, err error) {
	pages := sns.NewListSubscriptionsByTopicPaginator(sns.NewFromConfig(cfg), &sns.ListSubscriptionsByTopicInput{TopicArn: &topic})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, s := range page.Subscriptions {
			switch protocol := aws.ToString(s.Protocol); {
			case !strings.HasPrefix(aws.ToString(s.SubscriptionArn), "arn:"): // it is "PendingConfirmation" or "Deleted"
			case protocol == "email":
				subscribers = append(subscribers, aws.ToString(s.Endpoint))
			default:
				subscribers = append(subscribers, "a subscriber by "+protocol)
			}
		}
	}
	if len(subscribers) == 0 {
		return nil, errors.New("no alarm can reach anyone, as " + topic + " has no confirmed subscription; set alarm_email, and confirm the email from AWS")
	}
	return subscribers, nil
}
