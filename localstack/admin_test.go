package localstack

import (
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/tidwall/gjson"
)

// TestNextStepsProveTheStack follows the output next_steps, within the administrator's policy.
func TestNextStepsProveTheStack(t *testing.T) {
	sh := newShop(t, deployed(t))
	parameters := ssm.NewFromConfig(configAt(motoURL))
	try(parameters.DeleteParameter(t.Context(), &ssm.DeleteParameterInput{Name: aws.String(webhookParameter)})).must(t)
	env := sh.env(sh.admin)
	for _, export := range regexp.MustCompile(`export (\w+)='(.*)'`).FindAllStringSubmatch(sh.Module.NextSteps, -1) {
		env = append(env, export[1]+"="+export[2])
	}

	hookonce(t, append(env, "STRIPE_API_KEY="+apiKey), "connect")
	stored := try(parameters.GetParameter(t.Context(), &ssm.GetParameterInput{Name: aws.String(webhookParameter), WithDecryption: aws.Bool(true)})).must(t)
	if !strings.HasPrefix(*stored.Parameter.Value, "whsec_") {
		t.Fatal("connect stored no signing secret where the door reads it")
	}

	// A queue stands in for the mailbox that takes the alarms.
	try(sh.sqs.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: aws.String("pager")})).must(t)
	try(sh.sns.Subscribe(t.Context(), &sns.SubscribeInput{
		TopicArn: &sh.Module.AlarmTopic, Protocol: aws.String("sqs"), Endpoint: aws.String("arn:aws:sqs:" + region + ":" + account + ":pager"),
	})).must(t)

	server := sh.startContainer(t, "serve")
	hookonce(t, env, "sync")
	hookonce(t, env, "doctor", "--probe", "--alarm", "--url", server.url, "--mail-to", "ops@shop.example")
	sh.awaitIdle(t)
	checkCount(t, "changes of the test alarm, off and then on", sh.admin.succeeded("SetAlarmState"), 2)
	checkCount(t, "test emails", server.aws.succeeded("SendEmail"), 1)
	checkCount(t, "routed calls", sh.calls(""), 0)
}

func TestSupportFindsAndForgetsABuyer(t *testing.T) {
	sh := newShop(t, deployed(t))
	const address = "forget-me@example.com"
	paid := newPayment()
	paid.body = []byte(strings.Replace(string(paid.body), "buyer@example.com", address, 1))
	server := sh.startContainer(t, "serve")
	paid.post(t, server)
	checkOutcomes(t, server.process, paid.key, "applied")
	sh.awaitIdle(t)

	sh.operate(t, "migrate")
	if shown := sh.operate(t, "customers", "show", address); !strings.Contains(shown, paid.id) {
		t.Errorf("customers show printed:\n%s", shown)
	}
	sh.administer(t, "customers", "forget", address, "--yes", "--database-url", "ssm:"+databaseParameter)
	if record := sh.operate(t, "records", "get", "payment", paid.id, "--json"); strings.Contains(record, address) || gjson.Get(record, "amount").Int() != 4200 {
		t.Errorf("after forget the record is %s", record)
	}
}
