package billing

import (
	"encoding/json"
	"time"

	"github.com/hookonce/hookonce/worker"
)

// memoryTx is a transaction that keeps its records in memory, and drops every effect.
type memoryTx struct {
	read    func(kind, id string) ([]byte, error) // nil if it starts empty
	records map[recordRef][]byte
}

// data returns a record's JSON, or nil. It reads each record only once.
func (s *memoryTx) data(kind, id string) (data []byte, err error) {
	data, known := s.records[recordRef{kind, id}]
	if !known && s.read != nil {
		if data, err = s.read(kind, id); err == nil {
			s.records = with(s.records, recordRef{kind, id}, data)
		}
	}
	return data, err
}

func (s *memoryTx) Get(kind, id string, into any) (found bool, err error) {
	data, err := s.data(kind, id)
	if err != nil || data == nil {
		return false, err
	}
	return true, json.Unmarshal(data, into)
}

func (s *memoryTx) Put(kind, id string, record any) (version int64) {
	s.records = with(s.records, recordRef{kind, id}, canonical(record))
	return 0
}

func (*memoryTx) Emit(worker.Fact)                 {}
func (*memoryTx) Email(worker.Email)               {}
func (*memoryTx) Start(string, any)                {}
func (*memoryTx) After(time.Duration, string, any) {}
func (*memoryTx) Alert(_, _ string)                {}
func (*memoryTx) Resolve(string)                   {}
