package probe

import (
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/hookonce/hookonce/cmd/internal/ops"
	"github.com/hookonce/hookonce/internal/testkit/awstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheAlarmIsFiredOnlyIfItCanReachSomeone(t *testing.T) {
	stack, ctx := awstest.New(t), t.Context()
	alarms, topics, name := cloudwatch.NewFromConfig(stack.AWS), sns.NewFromConfig(stack.AWS), stack.Name+"-test"
	expect := func(result, detail string) {
		t.Helper()
		if f := FireAlarm(ctx, stack.AWS, stack.Name); f.Result != result || !strings.Contains(f.Detail, detail) {
			t.Fatalf("got %+v, want %s with %q", f, result, detail)
		}
	}
	expect(ops.Fail, "there is no alarm")

	topic := must(topics.CreateTopic(ctx, &sns.CreateTopicInput{Name: &stack.Name})).TopicArn
	must(alarms.PutMetricAlarm(ctx, &cloudwatch.PutMetricAlarmInput{
		AlarmName: &name, AlarmActions: []string{*topic}, Namespace: new("hookonce"), MetricName: new("test"), Statistic: types.StatisticSum,
		Period: new(int32(60)), EvaluationPeriods: new(int32(1)), Threshold: new(1.0), ComparisonOperator: types.ComparisonOperatorGreaterThanThreshold,
	}))
	// The emulator confirms every subscription at once, so the answer for a pending one is given here.
	stack.Intercept(func(c awstest.Call) awstest.Reply {
		if c.Op != "ListSubscriptionsByTopic" {
			return c.Forward()
		}
		return awstest.Reply{Status: http.StatusOK, Body: []byte(`<ListSubscriptionsByTopicResponse><ListSubscriptionsByTopicResult><Subscriptions><member>
			<Protocol>email</Protocol><Endpoint>ops@example.com</Endpoint><SubscriptionArn>PendingConfirmation</SubscriptionArn>
			</member></Subscriptions></ListSubscriptionsByTopicResult></ListSubscriptionsByTopicResponse>`)}
	})
	expect(ops.Fail, "has no confirmed subscription")

	stack.Intercept(awstest.Call.Forward)
	must(topics.Subscribe(ctx, &sns.SubscribeInput{TopicArn: topic, Protocol: new("email"), Endpoint: new("ops@example.com")}))
	expect(ops.OK, "should reach ops@example.com")
	if state := must(alarms.DescribeAlarms(ctx, &cloudwatch.DescribeAlarmsInput{AlarmNames: []string{name}})).MetricAlarms[0].StateValue; state != types.StateValueAlarm {
		t.Errorf("the alarm is %s", state)
	}
}
