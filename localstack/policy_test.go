package localstack

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// The emulators enforce no policy, so the tests compare each recorded call with one.

// policy is an IAM policy of Allow statements.
type policy struct {
	Statement []struct{ Action, Resource []string }
}

// permission is what IAM checks for a call.
type permission struct{ action, resource string }

func parsePolicy(t *testing.T, document string) (p policy) {
	t.Helper()
	check(t, json.Unmarshal([]byte(document), &p))
	return p
}

func covers(pattern, resource string) bool {
	prefix, wild := strings.CutSuffix(pattern, "*")
	return pattern == resource || wild && strings.HasPrefix(resource, prefix)
}

func (p policy) allows(need permission) bool {
	for _, s := range p.Statement {
		if slices.Contains(s.Action, need.action) && slices.ContainsFunc(s.Resource, func(r string) bool { return covers(r, need.resource) }) {
			return true
		}
	}
	return false
}

// checkSufficient fails the test for each call that the policy would deny.
func (p policy) checkSufficient(t *testing.T, who string, calls []call) {
	t.Helper()
	for need := range permissions(calls) {
		if !p.allows(need) {
			t.Errorf("%s needs %s on %s, which its policy lacks", who, need.action, need.resource)
		}
	}
}

// checkLeast fails the test for each action and each resource of a statement that no call needed.
func (p policy) checkLeast(t *testing.T, who string, calls []call) {
	t.Helper()
	needs := permissions(calls)
	used := func(actions, resources []string) bool {
		grant := policy{Statement: []struct{ Action, Resource []string }{{actions, resources}}}
		for need := range needs {
			if grant.allows(need) {
				return true
			}
		}
		return false
	}
	for _, s := range p.Statement {
		for _, action := range s.Action {
			if !used([]string{action}, s.Resource) {
				t.Errorf("%s may %s on %v, but never did", who, action, s.Resource)
			}
		}
		for _, resource := range s.Resource {
			if !used(s.Action, []string{resource}) {
				t.Errorf("%s may %v on %s, but never did", who, s.Action, resource)
			}
		}
	}
}

func permissions(calls []call) map[permission]bool {
	needs := map[permission]bool{}
	for _, c := range calls {
		for _, need := range c.permissions() {
			needs[need] = true
		}
	}
	return needs
}

// permissions follows IAM's rules: a batch call to SQS needs the single call's action, and a transaction
// the action of each of its items.
func (c call) permissions() (needs []permission) {
	request := gjson.ParseBytes(c.Body)
	need := func(action, resource string) {
		needs = append(needs, permission{c.Service + ":" + action, fmt.Sprintf("arn:aws:%s:%s:%s:%s", c.Service, region, account, resource)})
	}
	switch {
	case c.Service == "sqs":
		need(strings.TrimSuffix(c.Op, "Batch"), path.Base(request.Get("QueueUrl").Str+request.Get("QueueName").Str))
	case c.Service == "sns":
		form, _ := url.ParseQuery(string(c.Body)) // an unreadable request matches no policy
		needs = append(needs, permission{"sns:" + c.Op, form.Get("TopicArn")})
	case c.Service == "lambda":
		// The proxy keeps no path, and this is the only call that hookonce makes to Lambda.
		need("GetFunctionUrlConfig", "function:"+stackName+"-door")
	case c.Service == "monitoring":
		// The request is CBOR, in which the alarm's name stands as plain text.
		alarm := regexp.MustCompile(stackName + `-test`).Find(c.Body)
		needs = append(needs, permission{"cloudwatch:" + c.Op, fmt.Sprintf("arn:aws:cloudwatch:%s:%s:alarm:%s", region, account, alarm)})
	case c.Service == "ssm":
		need(c.Op, "parameter"+request.Get("Name").Str)
	case c.Service == "ses":
		for _, action := range []string{"SendEmail", "SendRawEmail"} {
			need(action, "identity/shop.example")
			need(action, "configuration-set/"+request.Get("ConfigurationSetName").Str)
		}
	case c.Op == "BatchGetItem" || c.Op == "BatchWriteItem":
		for table := range request.Get("RequestItems").Map() {
			need(c.Op, "table/"+table)
		}
	case c.Op == "TransactWriteItems":
		for _, item := range request.Get("TransactItems").Array() {
			for kind, write := range item.Map() {
				need(kind+"Item", "table/"+write.Get("TableName").Str)
			}
		}
	case request.Get("IndexName").Exists():
		need(c.Op, "table/"+request.Get("TableName").Str+"/index/"+request.Get("IndexName").Str)
	default:
		need(c.Op, "table/"+request.Get("TableName").Str)
	}
	return needs
}
