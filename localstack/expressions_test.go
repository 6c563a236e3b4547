package localstack

import (
	"crypto/rand"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"iter"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/internal/pack"
	"github.com/hookonce/hookonce/internal/table"
)

// TestEveryExpressionRunsOnMoto makes up for the embedded emulator, which accepts bad expressions.
// When it names an expression, add a call that sends it to one of the functions below.
func TestEveryExpressionRunsOnMoto(t *testing.T) {
	needEmulators(t)
	rec := newRecorder(t)
	tbl := table.New(rec.Config(), "expressions-"+rand.Text())
	check(t, tbl.Create(t.Context()))
	writeClaims(t, tbl)
	lookUpAndForget(t, tbl)
	writeRecords(t, tbl)
	writeEffects(t, tbl)

	var sent strings.Builder
	for _, c := range rec.all() {
		if c.succeeded {
			sent.WriteString(strings.Join(sentExpression.FindAllString(string(c.Body), -1), "\n"))
		}
	}
	written := writtenExpressions(t)
	if len(written) == 0 {
		t.Fatal("found no expression in the source")
	}
	for position, expression := range written {
		if !strings.Contains(sent.String(), expression) {
			t.Errorf("%s: %q has not run on moto", position, expression)
		}
	}
}

func writeClaims(t *testing.T, tbl *table.Table) {
	t.Helper()
	e := event.Event{Source: event.SQS, ID: "1", Type: "message", Time: time.Now(), Body: []byte("body")}
	claim := table.Claim{Key: e.Key(), Type: e.Type, State: table.Unhandled, Attempt: "first", Time: e.Time, Claimed: e.Time}
	claim.About = table.About{Object: "pi_1", Customer: "cus_1", Name: table.AddressName("buyer@example.com")}
	payload := try(tbl.PutPayload(pack.Seal(e), claim, true)).must(t)
	check(t, tbl.Commit(t.Context(), []table.Write{tbl.PutClaim(claim, ""), payload, tbl.Take("key", e.Key())}))
	claim.Attempt = "second"
	check(t, tbl.Commit(t.Context(), []table.Write{tbl.PutClaim(claim, "first")}))
	check(t, tbl.ReleasePayload(t.Context(), e.Key()))
	checkCount(t, "claims", count(t, tbl.Claims(t.Context(), table.Unhandled)), 1)
}

// lookUpAndForget finds the claim that writeClaims has made.
func lookUpAndForget(t *testing.T, tbl *table.Table) {
	t.Helper()
	checkCount(t, "entries with the address", len(try(tbl.EntriesNamed(t.Context(), table.AddressName("buyer@example.com"))).must(t)), 1)
	checkCount(t, "entries of the customer", len(try(tbl.EntriesUnder(t.Context(), "cus_1")).must(t)), 1)
	checkCount(t, "entries of the payment", len(try(tbl.EntriesAbout(t.Context(), "cus_1", "pi_1")).must(t)), 1)

	owner, now := table.OwnerName("user"), time.Now()
	check(t, tbl.Commit(t.Context(), []table.Write{tbl.LinkEvent("sqs:1", 1, table.About{Object: "pi_2", Name: owner})}))
	link := try(tbl.EntriesNamed(t.Context(), owner)).must(t)[0]
	check(t, tbl.Commit(t.Context(), []table.Write{tbl.RemoveName(link), tbl.MarkForgotten("pi_2", now)}))
	if !try(tbl.MarkListed(t.Context(), "pi_2", now)).must(t) {
		t.Error("the index lacks the mark of an erasure")
	}
}

// manyItems is enough for every shard of a list to need a second page.
const manyItems = 100

func writeRecords(t *testing.T, tbl *table.Table) {
	t.Helper()
	var writes []table.Write
	for i := range manyItems {
		writes = append(writes, tbl.PutRecord(table.Record{Kind: "order", ID: strconv.Itoa(i)}, []byte("{}")))
	}
	check(t, tbl.Commit(t.Context(), writes))
	check(t, tbl.Commit(t.Context(), []table.Write{
		tbl.PutRecord(try(tbl.Record(t.Context(), "order", "0")).must(t), []byte("[]")),
		tbl.CheckRecord(try(tbl.Record(t.Context(), "order", "1")).must(t)),
		tbl.CheckRecord(table.Record{Kind: "order", ID: "absent"}),
	}))
	checkCount(t, "records", count(t, tbl.Records(t.Context(), "order")), manyItems)
	checkCount(t, "records in a scan", count(t, tbl.AllRecords(t.Context())), manyItems)
}

func writeEffects(t *testing.T, tbl *table.Table) {
	t.Helper()
	now := time.Now()
	effect := table.Effect{
		Address: "mailto:buyer@example.com", Lane: table.MailLane, Body: []byte("body"),
		State: table.Pending, Token: "first", Created: now, Opened: now, Due: now,
	}
	var writes []table.Write
	for i := range manyItems {
		effect.ID = fmt.Sprint("fx_", i)
		writes = append(writes, tbl.PutEffect(effect))
	}
	check(t, tbl.Commit(t.Context(), writes))
	effect.State, effect.Token = table.Sent, "second"
	check(t, tbl.Swap(t.Context(), "first", effect))
	check(t, tbl.Overwrite(t.Context(), effect, now.Add(patience)))

	checkCount(t, "effects to the target", count(t, tbl.EffectsTo(t.Context(), effect.Target())), manyItems)
	checkCount(t, "pending effects", count(t, tbl.Effects(t.Context(), table.Pending)), manyItems-1)
	checkCount(t, "sent effects", try(tbl.CountEffects(t.Context(), table.Sent)).must(t), 1)
}

func count[T any](t *testing.T, list iter.Seq2[T, error]) (n int) {
	t.Helper()
	for _, err := range list {
		check(t, err)
		n++
	}
	return n
}

var (
	sentExpression = regexp.MustCompile(`"\w+Expression":"[^"]*"`)
	// expressionText finds an expression or a piece of one: a function, a clause or a comparison.
	expressionText = regexp.MustCompile(`\b(attribute_\w+|begins_with|contains|size|if_not_exists|list_append)\(|\b(SET|REMOVE|ADD|DELETE|BETWEEN) [#:a-z]|[=<>] ?[#:][a-z]`)
)

// writtenExpressions reads the source of every hookonce package in the deployed binary. It returns,
// by position, each string that looks like an expression or is put into a field for one.
func writtenExpressions(t *testing.T) map[string]string {
	t.Helper()
	const ownFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	files := try(exec.CommandContext(t.Context(), "go", "-C", "..", "list", "-tags=deploy", "-deps", "-f", ownFiles, "./cmd/hookonce").Output()).must(t)

	found, positions := map[string]string{}, token.NewFileSet()
	collect := func(root ast.Node, wanted func(string) bool) {
		for node := range ast.Preorder(root) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				if text := try(strconv.Unquote(literal.Value)).must(t); wanted(text) {
					found[positions.Position(literal.Pos()).String()] = text
				}
			}
		}
	}
	for name := range strings.Lines(string(files)) {
		if strings.Contains(name, "/worker/postgres/") {
			continue // SQL looks like an expression
		}
		file := try(parser.ParseFile(positions, strings.TrimSpace(name), nil, 0)).must(t)
		collect(file, expressionText.MatchString)
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.KeyValueExpr); ok && strings.HasSuffix(strings.ToLower(fmt.Sprint(field.Key)), "expression") {
				collect(field.Value, func(string) bool { return true })
			}
		}
	}
	return found
}
