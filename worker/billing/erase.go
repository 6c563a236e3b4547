package billing

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// Erase returns a stored record without its personal data: addresses, client_reference_id, and all metadata that does
// not decide credits. IDs, amounts and owners stay, except a customer's owner that is an email address. The record is
// marked, so that no later event brings the data back or sets off its email, and the mark spreads to the other records
// of its purchase. Erasing twice changes nothing.
func Erase(kind string, stored []byte) ([]byte, error) {
	r, err := decode(kind, stored)
	if err != nil {
		return nil, err
	}
	if kind == KindCredits {
		return stored, nil
	}
	r.erase()
	return json.Marshal(r)
}

// keepErased takes out what a late event has brought into an erased purchase, and marks one that an erased event begins.
func (p *purchase) keepErased(eventErased bool) {
	if !eventErased && !p.invoice.Erased && !p.session.Erased && !slices.ContainsFunc(p.payments, func(r *paymentRecord) bool { return r.Erased }) {
		return
	}
	p.invoice.erase()
	p.session.erase()
	for _, payment := range p.payments {
		payment.erase()
	}
}

func (p *paymentRecord) erase() {
	p.Erased, p.Email, p.Merge.Email, p.Metadata = true, "", address{}, onlyCredits(p.Metadata)
	p.Merge.Inherited = slices.DeleteFunc(p.Merge.Inherited, func(key string) bool { return !decidesCredits(key) })
	if p.Announced && !p.confirmationIsFinal() {
		p.Confirmation = confirmationErased
	}
}

func (i *invoiceRecord) erase() {
	i.Erased, i.Email, i.Metadata, i.SubscriptionMetadata = true, "", onlyCredits(i.Metadata), onlyCredits(i.SubscriptionMetadata)
}

func (s *sessionRecord) erase() {
	s.Erased, s.Email, s.ClientReferenceID, s.Metadata = true, "", "", onlyCredits(s.Metadata)
	if s.Customer != "" {
		s.Merge.Reference = "" // Only a guest's credits need it.
	}
}

func (c *customerRecord) erase() {
	c.Erased, c.Email, c.Merge.ErasedAt = true, "", cmp.Or(c.Merge.ErasedAt, time.Now().Unix())
	c.chooseOwner()
}

func (r *subscriptionRecord) erase() {
	r.Erased, r.Metadata = true, onlyCredits(r.Metadata)
	for name, tie := range r.Merge.Ties {
		tie.Erased, tie.Metadata = true, onlyCredits(tie.Metadata)
		r.Merge.Ties[name] = tie
	}
}

func decidesCredits(key string) bool {
	return key == "credits" || key == "credits_for" || key == "credits_expire"
}

func onlyCredits(metadata map[string]string) map[string]string {
	kept := maps.Clone(metadata)
	maps.DeleteFunc(kept, func(key, _ string) bool { return !decidesCredits(key) })
	return kept
}
