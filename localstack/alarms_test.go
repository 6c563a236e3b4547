package localstack

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/tidwall/gjson"
)

// checkFilters holds the module's metric filters to the lines that the functions have logged.
func (l lambdas) checkFilters(t *testing.T) {
	logs, checked := cloudwatchlogs.NewFromConfig(configAt(motoURL)), 0
	for _, f := range []*function{l.door, l.worker, l.sweep, l.reconcile} {
		lines := slices.Concat(f.logged("refused"), f.logged("event"), f.logged("sweep"), f.logged("reconcile"))
		for _, filter := range try(logs.DescribeMetricFilters(t.Context(), &cloudwatchlogs.DescribeMetricFiltersInput{
			LogGroupName: aws.String("/aws/lambda/" + f.name),
		})).must(t).MetricFilters {
			checked++
			field, measured := strings.CutPrefix(*filter.MetricTransformations[0].MetricValue, "$.")
			if !slices.ContainsFunc(lines, func(line gjson.Result) bool {
				return matches(*filter.FilterPattern, line) && (!measured || line.Get(field).Type == gjson.Number)
			}) {
				t.Errorf("%s logged no line for the filter %s", f.name, *filter.FilterName)
			}
		}
	}
	checkCount(t, "filters", checked, 11)
}

var comparison = regexp.MustCompile(`^\$\.(\w+) (!?=) (\S+)$`)

// matches evaluates the CloudWatch patterns that the module uses: comparisons joined by &&.
func matches(pattern string, line gjson.Result) bool {
	for term := range strings.SplitSeq(strings.Trim(pattern, "{ }"), " && ") {
		parts := comparison.FindStringSubmatch(term)
		if parts == nil || !line.Get(parts[1]).Exists() || (line.Get(parts[1]).Raw == parts[3]) != (parts[2] == "=") {
			return false
		}
	}
	return true
}
