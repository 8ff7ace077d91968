package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

const blank = "–"

// A variant is a column of the table.
type variant string

const (
	ours  variant = "apistack"
	stock variant = "stock"
	tuned variant = "tuned"
)

// A row is a measure and its target.
type row struct {
	name   string
	digits int
	// target bounds the ratio of our median to stock's: from above, unless atLeast is set.
	target  float64
	atLeast bool
	// absolute makes target bound our median itself, so that the row needs no stock. With a target of 0, it has none.
	absolute bool
}

var (
	restartRow     = row{name: "Start to `/readyz`, existing data (s)", digits: 2, target: 0.5}
	firstStartRow  = row{name: "Start to `/readyz`, empty etcd (s)", digits: 2, target: 0.6}
	idleRow        = row{name: "Anonymous memory, idle (MiB)", target: 0.5}
	kubectlRow     = row{name: "The same after `kubectl apply` and `explain` (MiB)", target: 0.6}
	filledRow      = row{name: "The same with 50 CRDs and 10,000 ConfigMaps (MiB)", target: 0.8}
	connectionsRow = row{name: "Connections to etcd", target: 10, absolute: true}
	pairRow        = row{name: "API server and controller manager, idle (MiB)", target: 0.5}
	clusterRow     = row{name: "`kubectl apply` to Ready; stock is a busybox Deployment (s)", digits: 1, target: 4}
	dataStoreRow   = row{name: "The same on a DataStore (s)", digits: 1, target: 2.5}
	hostedRow      = row{name: "A Deployment in mode Host to Available; stock is the same on the host (s)", digits: 2, target: 1.5}
	syncerRow      = row{name: "Anonymous memory of an idle syncer (MiB)", target: 40, absolute: true}
	wakeRow        = row{name: "First answer from a sleeping stack; stock is a busybox Deployment (s)", digits: 1, target: 2}
	fleetRow       = row{name: "Memory of operator and gateways for each of 200 sleeping stacks (MiB)", digits: 2, target: 0.5, absolute: true}
)

var (
	settleGrowthRow = row{name: "Time to settle 1,000 stacks ÷ time for 100", digits: 1, target: largeFleet / smallFleet, absolute: true}
	// Counts are whole, so this target allows none.
	writesRow      = row{name: "Writes while 1,000 settled stacks are reconciled three times", target: 0.5, absolute: true}
	goroutinesRow  = row{name: "The operator's goroutines after that ÷ before", digits: 2, target: 1.1, absolute: true}
	descriptorsRow = row{name: "Its file descriptors after that ÷ before", digits: 2, target: 1.1, absolute: true}
)

var (
	catchUpGrowthRow = row{name: "A syncer's time to catch up with 1,000 pods ÷ time for 100", digits: 1, target: manyPods / fewPods, absolute: true}
	syncerGrowthRow  = row{name: "A syncer's memory with 1,000 pods ÷ memory with 100", digits: 1, target: manyPods / fewPods, absolute: true}
)

func catchUpRow(pods int) row {
	return row{name: fmt.Sprintf("A syncer's time to catch up with %d pods (s)", pods), digits: 1, absolute: true}
}

func syncerMemoryRow(pods int) row {
	return row{name: fmt.Sprintf("A syncer's memory with %d pods (MiB)", pods), absolute: true}
}

func settleRow(stacks int) row {
	return row{name: fmt.Sprintf("Time to settle %d sleeping stacks (s)", stacks), absolute: true}
}

func operatorMemoryRow(stacks int) row {
	return row{name: fmt.Sprintf("The operator's memory with %d stacks (MiB)", stacks), target: 250, absolute: true}
}

func gatewayRow(verb string) row {
	return row{name: verb + " through the gateway; stock is direct (per second)", target: 0.85, atLeast: true}
}

func throughputRow(verb string) row {
	return row{name: verb + ", per second", target: 0.95, atLeast: true}
}

func latencyRow(verb string) row { return row{name: verb + ", p99 (ms)", digits: 1, target: 1.1} }

func transferTimeRow(verb string, size stackSize) row {
	return row{name: verb + " of " + size.name + " objects (s)", digits: 2, absolute: true}
}

func transferMemoryRow(verb string, size stackSize) row {
	return row{name: verb + " of " + size.name + " objects, peak memory (MiB)", target: 200, absolute: true}
}

func growthRow(verb string) row {
	return row{
		name:   verb + ", time for " + largeStack.name + " ÷ time for " + smallStack.name,
		digits: 1, target: float64(largeStack.objects) / float64(smallStack.objects), absolute: true,
	}
}

func rows() []row {
	all := []row{restartRow, firstStartRow, idleRow, kubectlRow, filledRow, connectionsRow}
	for _, verb := range []string{createVerb, burstVerb, getVerb, listVerb, watchVerb} {
		all = append(all, throughputRow(verb), latencyRow(verb))
	}
	all = append(all, pairRow)
	for _, verb := range []string{backupVerb, restoreVerb} {
		all = append(all, transferTimeRow(verb, smallStack), transferTimeRow(verb, largeStack), growthRow(verb),
			transferMemoryRow(verb, smallStack), transferMemoryRow(verb, largeStack))
	}
	return append(all, gatewayRow(createVerb), gatewayRow(plainGetVerb), gatewayRow(listVerb), clusterRow, dataStoreRow, hostedRow, syncerRow,
		catchUpRow(fewPods), catchUpRow(manyPods), catchUpGrowthRow, syncerMemoryRow(fewPods), syncerMemoryRow(manyPods), syncerGrowthRow, wakeRow, fleetRow,
		settleRow(smallFleet), settleRow(largeFleet), settleGrowthRow, operatorMemoryRow(smallFleet), operatorMemoryRow(largeFleet), writesRow, goroutinesRow, descriptorsRow)
}

type cell struct {
	row     row
	variant variant
}

type results struct {
	mu      sync.Mutex
	samples map[cell][]float64
}

func (r *results) add(row row, v variant, value float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.samples == nil {
		r.samples = map[cell][]float64{}
	}
	r.samples[cell{row, v}] = append(r.samples[cell{row, v}], value)
}

// table has a line for each row that was measured. A cell is the median, then the least and the greatest sample.
func (r *results) table() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var table strings.Builder
	table.WriteString("| Measure | apistack | Stock | Stock, our collector settings | apistack ÷ stock | Target | Met |\n|---|---|---|---|---|---|---|\n")
	for _, row := range rows() {
		mine, theirs := r.samples[cell{row, ours}], r.samples[cell{row, stock}]
		if len(mine) == 0 || (len(theirs) == 0 && !row.absolute) {
			continue
		}
		ratio := blank
		if len(theirs) > 0 {
			ratio = fmt.Sprintf("%.2f", median(mine)/median(theirs))
		}
		target, met := row.assess(mine, theirs)
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s | %s | %s |\n", row.name,
			row.format(mine), row.format(theirs), row.format(r.samples[cell{row, tuned}]), ratio, target, met)
	}
	return table.String()
}

func (r row) assess(mine, theirs []float64) (target, met string) {
	var ok bool
	switch {
	case r.target == 0:
		return blank, blank
	case r.absolute:
		ok, target = median(mine) <= r.target, fmt.Sprintf("≤ %v", r.target)
	case r.atLeast:
		ok, target = median(mine)/median(theirs) >= r.target, fmt.Sprintf("≥ %v ×", r.target)
	default:
		ok, target = median(mine)/median(theirs) <= r.target, fmt.Sprintf("≤ %v ×", r.target)
	}
	if ok {
		return target, "yes"
	}
	return target, "**no**"
}

func (r row) format(samples []float64) string {
	if len(samples) == 0 {
		return blank
	}
	return fmt.Sprintf("%.*f (%.*f–%.*f)", r.digits, median(samples), r.digits, slices.Min(samples), r.digits, slices.Max(samples))
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
