// Command bench measures apistack beside the stock programs, and prints a table in Markdown. `make bench` runs it.
//
// It is a benchmark and no test: a missed target is reported, and does not change the exit code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// limit ends a run that hangs.
const limit = time.Hour

var measures = []string{"start", "memory", "load", "pair", "backup", "gateway", "cluster", "host", "pods", "sleep", "fleet"}

type options struct {
	bin      string
	rounds   int
	idle     time.Duration
	measures []string
}

func (o options) wants(measure string) bool { return slices.Contains(o.measures, measure) }

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin", "the directory that holds the programs")
	flag.IntVar(&o.rounds, "rounds", 5, "how often to measure each variant")
	flag.DurationVar(&o.idle, "idle", 30*time.Second, "how long a server is left alone before its memory is read")
	chosen := flag.String("measures", "start,memory,load,pair,backup", "some of "+strings.Join(measures, ",")+"; the last five need what hack/bench.sh sets up")
	flag.Parse()
	o.measures = strings.Split(*chosen, ",")

	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	for _, measure := range o.measures {
		if !slices.Contains(measures, measure) {
			return fmt.Errorf("-measures: %q is not one of %s", measure, strings.Join(measures, ","))
		}
	}
	if o.rounds < 1 {
		return errors.New("-rounds: must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var r results
	defer func() { fmt.Print(r.table()) }() // What was measured before a failure is worth seeing.
	// First, while this program is small: the kernel starts a child's peak memory at its parent's.
	if o.wants("backup") {
		if err := measureBackups(ctx, o, &r); err != nil {
			return err
		}
	}
	if slices.ContainsFunc([]string{"start", "memory", "load", "pair"}, o.wants) {
		if err := measureLocally(ctx, o, &r); err != nil {
			return err
		}
	}
	if o.wants("gateway") {
		if err := measureGateway(ctx, o, &r); err != nil {
			return err
		}
	}
	if o.wants("cluster") {
		if err := measureCluster(ctx, o, &r); err != nil {
			return err
		}
	}
	if o.wants("host") {
		if err := inDormitory(ctx, o, &r, sleepLab.measureHosting); err != nil {
			return err
		}
	}
	if o.wants("pods") {
		if err := inDormitory(ctx, o, &r, sleepLab.measureHostedPods); err != nil {
			return err
		}
	}
	if o.wants("sleep") {
		if err := inDormitory(ctx, o, &r, sleepLab.measureWakes, sleepLab.measureFleet); err != nil {
			return err
		}
	}
	if o.wants("fleet") {
		return inDormitory(ctx, o, &r, sleepLab.measureOperator)
	}
	return nil
}

// alternate lists the variants once per round, each time from another start, so that none always follows another.
func alternate[V variant | workload](rounds int, variants ...V) []V {
	var order []V
	for round := range rounds {
		first := round % len(variants)
		order = slices.Concat(order, variants[first:], variants[:first])
	}
	return order
}
