// Command profiled is hookonce with a profiler. It records from SIGUSR1 until SIGUSR2, which the harness sends
// around the measured part of a run, and writes cpu.pprof and heap.pprof beside its own binary.
package main

import (
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"

	"github.com/hookonce/hookonce/cmd/cli"
	"github.com/hookonce/hookonce/worker/billing"
)

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		<-signals
		check(pprof.StartCPUProfile(create("cpu.pprof")))
		<-signals
		pprof.StopCPUProfile()
		check(pprof.WriteHeapProfile(create("heap.pprof")))
	}()
	cli.Main(billing.Register)
}

func create(name string) *os.File {
	file, err := os.Create(filepath.Join(filepath.Dir(os.Args[0]), name)) //nolint:gosec // the folder of this program
	check(err)
	return file
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
