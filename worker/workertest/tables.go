package workertest

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/hookonce/hookonce/internal/table"
)

// CreateTable makes a table of your own, with a partition key and perhaps a sort key. A key is a
// string unless its name ends in ":N" for a number or ":B" for bytes.
func (s *Stack) CreateTable(name string, keys ...string) {
	s.tb.Helper()
	if len(keys) != 1 && len(keys) != 2 {
		s.tb.Fatalf("table %s needs the name of its partition key, and perhaps of its sort key", name)
	}
	in := &dynamodb.CreateTableInput{TableName: &name, BillingMode: types.BillingModePayPerRequest}
	for i, role := range []types.KeyType{types.KeyTypeHash, types.KeyTypeRange}[:len(keys)] {
		key, kind := keys[i], ""
		if strings.HasSuffix(key, ":N") || strings.HasSuffix(key, ":B") {
			key, kind = key[:len(key)-2], key[len(key)-1:]
		}
		in.KeySchema = append(in.KeySchema, types.KeySchemaElement{AttributeName: &key, KeyType: role})
		in.AttributeDefinitions = append(in.AttributeDefinitions,
			types.AttributeDefinition{AttributeName: &key, AttributeType: types.ScalarAttributeType(cmp.Or(kind, "S"))})
	}
	_, err := s.DynamoDB.CreateTable(s.tb.Context(), in)
	s.check(err)
}

// Setup runs f now, and again whenever the stack is emptied, as for each order of EveryOrder. Use
// it to deliver the events that come first, or to reset a stand-in.
func (s *Stack) Setup(f func()) {
	s.seeds = append(s.seeds, f)
	s.unrecorded(f)
}

// unrecorded runs f without remembering its writes as seeds.
func (s *Stack) unrecorded(f func()) {
	s.playing.Add(1)
	defer s.playing.Add(-1)
	f()
}

// remember notes a table's keys. It also keeps a write that the test itself has made, to make it
// again whenever the stack is emptied.
func (s *Stack) remember(request any) {
	if in, ok := request.(*dynamodb.CreateTableInput); ok {
		s.tables[*in.TableName] = nil
		for _, key := range in.KeySchema {
			s.tables[*in.TableName] = append(s.tables[*in.TableName], *key.AttributeName)
		}
	}
	if s.playing.Load() > 0 {
		return
	}
	switch in := request.(type) {
	case *dynamodb.CreateTableInput:
		seed(s, s.DynamoDB.CreateTable, *in)
	case *dynamodb.PutItemInput:
		seed(s, s.DynamoDB.PutItem, *in)
	case *dynamodb.UpdateItemInput:
		seed(s, s.DynamoDB.UpdateItem, *in)
	case *dynamodb.DeleteItemInput:
		seed(s, s.DynamoDB.DeleteItem, *in)
	case *dynamodb.BatchWriteItemInput:
		seed(s, s.DynamoDB.BatchWriteItem, *in)
	case *dynamodb.TransactWriteItemsInput:
		seed(s, s.DynamoDB.TransactWriteItems, dynamodb.TransactWriteItemsInput{TransactItems: in.TransactItems})
	}
}

func seed[In, Out any](s *Stack, call func(context.Context, *In, ...func(*dynamodb.Options)) (Out, error), in In) {
	s.seeds = append(s.seeds, func() {
		_, err := call(s.tb.Context(), new(in))
		s.check(err)
	})
}

// checkDistinct refuses two writes to one item, as DynamoDB does and the emulator does not.
func (s *Stack) checkDistinct(writes []table.Write) error {
	seen := map[string]bool{}
	for _, w := range writes {
		name, attributes := table.Subject(w)
		id := []any{name}
		for _, key := range s.tables[name] {
			id = append(id, attributes[key])
		}
		item := string(must(json.Marshal(id)))
		if seen[item] && len(id) > 1 {
			return &smithy.GenericAPIError{Code: "ValidationException", Message: "the transaction has two writes to one item of table " + name}
		}
		seen[item] = true
	}
	return nil
}

// All stacks in a process share one emulator, so there the user's tables have their run's name as a prefix.

func (r *run) addPrefix(tableName string) string {
	if tableName == r.name {
		return tableName
	}
	return r.name + "." + tableName
}

func (r *run) dropPrefix(tableName string) string { return strings.TrimPrefix(tableName, r.name+".") }

// renameTables returns a copy of a request or a reply of DynamoDB's with other table names.
func renameTables(value reflect.Value, rename func(string) string) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && value.Elem().Kind() == reflect.Struct {
			copied.Set(renameTables(value.Elem(), rename).Addr())
		}
	case reflect.Slice:
		if value.Len() > 0 && value.Index(0).Kind() == reflect.Struct {
			copied.Set(reflect.MakeSlice(value.Type(), value.Len(), value.Len()))
			for i := range value.Len() {
				copied.Index(i).Set(renameTables(value.Index(i), rename))
			}
		}
	case reflect.Struct:
		for field, inner := range copied.Fields() {
			if field.IsExported() {
				inner.Set(renameField(field.Name, inner, rename))
			}
		}
	default:
	}
	return copied
}

func renameField(name string, value reflect.Value, rename func(string) string) reflect.Value {
	byTable := name == "RequestItems" || name == "Responses" || strings.HasPrefix(name, "Unprocessed")
	switch {
	case name == "TableName" && !value.IsNil():
		return reflect.ValueOf(new(rename(value.Elem().String())))
	case byTable && value.Kind() == reflect.Map:
		renamed := reflect.MakeMap(value.Type())
		for tableName, inner := range value.Seq2() {
			renamed.SetMapIndex(reflect.ValueOf(rename(tableName.String())), inner)
		}
		return renamed
	default:
		return renameTables(value, rename)
	}
}
