// Command extension adds a door, a middleware and a sender to hookonce, each in one file.
package main

import (
	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/ingest"
	"github.com/hookonce/hookonce/worker"
)

func main() {
	cli.Program{
		Doors:    []ingest.Door{tillDoor{token: "open-sesame"}},
		Register: []func(*worker.Mux){audit, func(m *worker.Mux) { m.Sender(journal{}) }},
	}.Main()
}
