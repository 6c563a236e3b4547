package main

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
)

const (
	showsTable   = "shows"
	ticketIssued = "shop:ticket.issued"
)

type ticket struct {
	Session string `json:"session"`
	Show    string `json:"show"`
	Holder  string `json:"holder"`
}

func tickets(m *worker.Mux) {
	m.Emits(ticketIssued)
	m.Handle("stripe:checkout.session.completed", issueTicket)
	m.Handle("stripe:checkout.session.async_payment_succeeded", issueTicket)
}

// issueTicket gives a paid Checkout Session a ticket for the show in its metadata.
func issueTicket(_ context.Context, e event.Event, tx *worker.Tx) error {
	var session struct {
		ID                string            `json:"id"`
		PaymentStatus     string            `json:"payment_status"`
		ClientReferenceID string            `json:"client_reference_id"`
		Metadata          map[string]string `json:"metadata"`
	}
	if err := e.Decode(&session); err != nil {
		return worker.Permanent(err)
	}
	show := session.Metadata["show"]
	// A connected account's sale is not ours, and a bank debit completes its session before it is paid.
	if show == "" || e.Account != "" || session.PaymentStatus == "unpaid" {
		return nil
	}
	// hookonce drops repeats of one event. Once also covers two events about one purchase.
	if !tx.Once("ticket:" + session.ID) {
		return nil
	}

	issued := ticket{Session: session.ID, Show: show, Holder: session.ClientReferenceID}
	version := tx.Put("ticket", session.ID, issued)
	tx.Write(countSale(show))
	tx.Emit(worker.Fact{Type: ticketIssued, Version: version, Data: issued})
	return nil
}

func countSale(show string) types.TransactWriteItem {
	return types.TransactWriteItem{Update: &types.Update{
		TableName:                 aws.String(showsTable),
		Key:                       map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: show}},
		UpdateExpression:          aws.String("ADD sold :one"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":one": &types.AttributeValueMemberN{Value: "1"}},
	}}
}
