package table

import (
	"context"
	"fmt"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// AllRecords yields the records of every kind, deleted ones included, in no order. It scans the
// whole table, because no index lists the kinds or the deletions. An error is its last element.
func (t *Table) AllRecords(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		pages := dynamodb.NewScanPaginator(t.db, &dynamodb.ScanInput{
			TableName:                 t.name,
			ConsistentRead:            aws.Bool(true),
			Limit:                     aws.Int32(4 * maxPage),
			FilterExpression:          aws.String("begins_with(pk, :prefix)"),
			ExpressionAttributeValues: item{":prefix": str(recordList(""))},
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(Record{}, fmt.Errorf("scan table %s: %w", *t.name, err))
				return
			}
			for _, it := range page.Items {
				if err := checkFormat(it); !yield(readRecord(it), err) || err != nil {
					return
				}
			}
		}
	}
}
