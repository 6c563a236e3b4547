package localstack

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/tidwall/gjson"
)

func TestSecondPlanIsEmpty(t *testing.T) {
	deployed(t)
	try(terraform("plan", "-detailed-exitcode")).must(t)
}

// TestUpgradeReplacesNothing plans today's module over the state that release 0.1 left on the emulators.
func TestUpgradeReplacesNothing(t *testing.T) {
	deployed(t)
	state := filepath.Join(t.TempDir(), "terraform.tfstate")
	saved := try(gzip.NewReader(bytes.NewReader(try(os.ReadFile("testdata/v0.1.tfstate.gz")).must(t)))).must(t)
	check(t, os.WriteFile(state, try(io.ReadAll(saved)).must(t), 0o600))
	try(terraform("plan", "-state="+state, "-refresh=false", "-out="+state+".plan")).must(t)

	kept := 0
	for _, change := range gjson.GetBytes(try(terraform("show", "-json", state+".plan")).must(t), "resource_changes").Array() {
		actions, kind := change.Get("change.actions").Raw, change.Get("type").Str
		if strings.Contains(actions, "delete") {
			t.Errorf("the upgrade would %s %s", actions, change.Get("address"))
		}
		if actions == `["no-op"]` && (kind == "aws_dynamodb_table" || kind == "aws_sqs_queue") {
			kept++
		}
	}
	checkCount(t, "tables and queues left as they were", kept, 5)
}

func TestStoredSecretsStayOutOfStateAndEnvironment(t *testing.T) {
	s := deployed(t)
	sh := newShop(t, s)
	try(terraform("apply", "-refresh-only", "-auto-approve")).must(t)

	// The state holds each function's environment too.
	state := string(try(terraform("state", "pull")).must(t))
	for parameter, secret := range map[string]string{
		webhookParameter: webhookSecret, signingParameter: signingSecret, apiKeyParameter: apiKey, routesParameter: routePassword,
		sourceParameter: sourceSecret, databaseParameter: sh.database,
	} {
		if strings.Contains(state, secret) {
			t.Errorf("the state holds the value of %s", parameter)
		}
		if !strings.Contains(state, `ssm:`+parameter+`"`) {
			t.Errorf("no function is given %s", parameter)
		}
		if !strings.Contains(s.Module.NextSteps, "--name "+parameter+" ") {
			t.Errorf("the next steps do not say how to store %s:\n%s", parameter, s.Module.NextSteps)
		}
	}
}

func TestDoorHasBothGrantsOfAPublicURL(t *testing.T) {
	name := deployed(t).Module.Functions["door"].Name
	out := try(lambda.NewFromConfig(configAt(motoURL)).GetPolicy(t.Context(), &lambda.GetPolicyInput{FunctionName: &name})).must(t)
	if got := gjson.Get(*out.Policy, "Statement.#.Action").Raw; got != `["lambda:InvokeFunctionUrl","lambda:InvokeFunction"]` {
		t.Errorf("the door grants %s", got)
	}
}

func TestSetupAndTerraformAgree(t *testing.T) {
	deployed(t)
	const other = "by-setup"
	hookonce(t, newRecorder(t).Env(), "setup", "--name", other)

	want, got := schemaOf(t, stackName), schemaOf(t, other)
	for _, part := range slices.Sorted(maps.Keys(want)) {
		if want[part] == "" || want[part] == "null" || got[part] != want[part] {
			t.Errorf("%s\nTerraform: %s\nsetup:     %s", part, want[part], got[part])
		}
	}
}

// schemaOf describes a stack's table and queues in a form that leaves out its name and any order.
func schemaOf(t *testing.T, name string) map[string]string {
	t.Helper()
	db := dynamodb.NewFromConfig(configAt(motoURL))
	table := gjson.ParseBytes(try(json.Marshal(try(db.DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &name})).must(t).Table)).must(t))
	ttl := try(db.DescribeTimeToLive(t.Context(), &dynamodb.DescribeTimeToLiveInput{TableName: &name})).must(t).TimeToLiveDescription

	schema := map[string]string{"TTL": aws.ToString(ttl.AttributeName) + " " + string(ttl.TimeToLiveStatus)}
	for _, path := range []string{
		"KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes.#.{IndexName,KeySchema,Projection.ProjectionType}",
		"BillingModeSummary.BillingMode", "DeletionProtectionEnabled",
	} {
		var parts []string
		for _, part := range table.Get(path).Array() {
			parts = append(parts, part.Raw)
		}
		schema[path] = strings.Join(slices.Sorted(slices.Values(parts)), " ")
	}

	queues := sqs.NewFromConfig(configAt(localstackURL))
	for _, queue := range []string{"-events", "-inbox", "-events-dlq", "-inbox-dlq"} {
		url := try(queues.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String(name + queue)})).must(t).QueueUrl
		attributes := try(queues.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{
			QueueUrl: url, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameAll},
		})).must(t).Attributes
		for _, attribute := range []string{"MaximumMessageSize", "MessageRetentionPeriod", "SqsManagedSseEnabled"} {
			schema[queue+" "+attribute] = attributes[attribute]
		}
		redrive := gjson.Get(attributes["RedrivePolicy"], "[deadLetterTargetArn,maxReceiveCount]").Raw
		schema[queue+" RedrivePolicy"] = strings.ReplaceAll(redrive, name, "NAME")
	}
	return schema
}

func TestPackageIsAStaticArmBootstrapWithoutTheEmulator(t *testing.T) {
	archive := try(zip.OpenReader(packagePath)).must(t)
	defer archive.Close()
	if len(archive.File) != 1 || archive.File[0].Mode()&0o005 != 0o005 {
		t.Fatal("the package must hold one file, which anyone can read and run")
	}
	bootstrap := bytes.NewReader(try(fs.ReadFile(archive, "bootstrap")).must(t))

	if program := try(elf.NewFile(bootstrap)).must(t); program.Machine != elf.EM_AARCH64 || program.Section(".interp") != nil {
		t.Errorf("the bootstrap is for %s, or is not static", program.Machine)
	}
	for _, module := range try(buildinfo.Read(bootstrap)).must(t).Deps {
		if module.Path == "github.com/sivchari/kumo" {
			t.Error("the bootstrap holds the emulator")
		}
	}
}
