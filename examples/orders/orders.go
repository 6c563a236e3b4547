package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/hookonce/hookonce/event"
	"github.com/hookonce/hookonce/worker"
)

// order has its payment's ID.
type order struct {
	ID       string `json:"id"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	Charge   string `json:"latest_charge"`
	Metadata struct {
		SKU    string `json:"sku"`
		Seller string `json:"seller"`
	} `json:"metadata"`
	Shipment string `json:"shipment"`
	// Settlement is the task that moves the money, "pay" or "refund", once that is decided.
	Settlement string `json:"settlement"`
	// Steps are the types of the events that have moved the order on.
	Steps []string `json:"steps"`
}

type service struct {
	warehouse, stripe api
	shipWithin        time.Duration
}

// register leaves the tasks' failures without a handler, so each one raises an alarm and waits for an operator.
func (s service) register(m *worker.Mux) {
	m.Owns("order")
	m.Task("ship", s.warehouse.task("/shipments", func(o order) url.Values {
		return url.Values{"order": {o.ID}, "sku": {o.Metadata.SKU}}
	}))
	m.Task("cancel", s.warehouse.task("/cancellations", func(o order) url.Values {
		return url.Values{"order": {o.ID}, "shipment": {o.Shipment}}
	}))
	m.Task("refund", s.stripe.task("/v1/refunds", func(o order) url.Values {
		return url.Values{"payment_intent": {o.ID}}
	}))
	m.Task("pay", s.stripe.task("/v1/transfers", func(o order) url.Values {
		return url.Values{
			"destination": {o.Metadata.Seller}, "amount": {fmt.Sprint(o.Amount * 9 / 10)}, "currency": {o.Currency},
			"source_transaction": {o.Charge}, "transfer_group": {o.ID},
		}
	}))
	m.Handle("stripe:payment_intent.succeeded", place)
	m.Handle("task:ship.done", s.advance)
	m.Handle("timer:unshipped", s.advance)
	m.Handle("task:cancel.done", s.advance)
	m.Handle("sns:shipped", s.advance)
	m.Handle("task:refund.done", s.advance)
	m.Handle("task:pay.done", s.advance)
}

func place(_ context.Context, e event.Event, tx *worker.Tx) error {
	var o order
	if err := e.Decode(&o); err != nil {
		return worker.Permanent(err)
	}
	if e.Account == "" && o.Metadata.SKU != "" && o.Metadata.Seller != "" && tx.Once("order:"+o.ID) {
		tx.Put("order", o.ID, o)
		tx.Start("ship", o)
	}
	return nil
}

// news is a task's outcome, which has Input and Result, or else a timer's data or the warehouse's notice, which have ID.
type news struct {
	ID     string `json:"id"`
	Input  order  `json:"input,omitzero"`
	Result answer `json:"result,omitzero"`
}

// advance takes an order's next step.
func (s service) advance(_ context.Context, e event.Event, tx *worker.Tx) error {
	var n news
	if err := e.Decode(&n); err != nil {
		return worker.Permanent(err)
	}
	var o order
	if found, err := tx.Get("order", cmp.Or(n.ID, n.Input.ID), &o); err != nil || !found {
		return err
	}
	// The notice and the answer to a cancellation can both arrive, and only the first moves money.
	settle := func(task string) {
		if o.Settlement == "" {
			o.Settlement = task
			tx.Start(task, o)
		}
	}
	switch {
	case n.Result.Status == "out_of_stock", n.Result.Status == "canceled":
		settle("refund")
	case e.Source == event.SNS, n.Result.Status == "shipped":
		settle("pay")
	case e.Source == event.Timer && o.Settlement == "":
		// Only the warehouse knows whether it is too late, so its answer decides.
		tx.Start("cancel", o)
	}
	if e.Type == "ship.done" && n.Result.Status != "out_of_stock" {
		o.Shipment = n.Result.ID
		tx.After(s.shipWithin, "unshipped", news{ID: o.ID})
	}
	o.Steps = append(o.Steps, e.Type)
	tx.Put("order", o.ID, o)
	return nil
}
