package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2/types"

	"apistack.dev/apistack/test/harness"
)

var (
	conformanceFocus      = flag.String("focus", `\[Conformance\]`, "the conformance specs to run")
	conformancePrivileged = flag.Bool("privileged", true, "whether the installation permits mode Host all that it can")
)

// mostExcused is how many specs may fail, if they do on the stock cluster too.
const mostExcused = 3

func TestConformanceNodes(t *testing.T) {
	s := newStack(t)
	s.runWithMachines(t)
	loadConformanceImages(t, "machine-1", "machine-2")
	s.wantConformance(t, nil, "node")
}

// TestConformanceHost runs on three workers that enforce NetworkPolicies.
func TestConformanceHost(t *testing.T) {
	s, level, excepted := newStack(t), "baseline", listedSpecs(t, "conformance-host-nodes.txt")
	settings := []string{"--values", "testdata/workers.yaml"}
	if *conformancePrivileged {
		level, settings = "privileged", append(settings, "--set", "hostMode.allowPrivileged=true,hostMode.runtimeClasses={test}")
		kubectl(t, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: test}, handler: test-handler}", "apply", "-f", "-")
	} else {
		excepted = append(excepted, listedSpecs(t, "conformance-host-privileged.txt")...)
	}
	must(t, installChart(settings...))
	// The tests are no pod, so only a stack that is exposed admits them.
	s.run(t, `
deletionPolicy: Delete
expose: {service: {type: LoadBalancer}}
workloads: {mode: Host, host: {podSecurity: `+level+`, quota: {pods: 500, services: 500, services.nodeports: 50, services.loadbalancers: 5}}}`)
	loadConformanceImages(t, workers...)
	s.wantConformance(t, excepted)
}

// listedSpecs reads a file with a spec on each line, and comments.
func listedSpecs(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	must(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

// wantConformance runs upstream's suite, but for some specs. Its images are stand-ins, and its nodes share a kernel, so a
// spec that fails is run on the stock cluster too, once some more nodes have the images. It may fail only if it also fails there.
func (s stack) wantConformance(t *testing.T, excepted []string, stockNodes ...string) {
	t.Helper()
	kubeconfig := harness.WriteFile(t, "kubeconfig", string(s.kubeconfig(t)))
	passed, failed := runSpecs(t, "stack", kubeconfig, *conformanceFocus, excepted)
	t.Logf("%d of %d specs passed on the stack, with %d more excepted", len(passed), len(passed)+len(failed), len(excepted))
	if len(passed) == 0 || len(failed) > mostExcused {
		t.Fatalf("that is too few to blame on the stand-ins: %q", failed)
	}
	if len(failed) == 0 {
		return
	}

	loadConformanceImages(t, stockNodes...)
	passed, failed = runSpecs(t, "stock", os.Getenv("KUBECONFIG"), anyOf(failed), nil)
	for _, name := range failed {
		t.Logf("fails on the stock cluster too: %s", name)
	}
	for _, name := range passed {
		t.Errorf("fails only on the stack: %s", name)
	}
}

// anyOf matches some specs, and no other.
func anyOf(specs []string) string {
	patterns := []string{"^$"}
	for _, name := range specs {
		patterns = append(patterns, regexp.QuoteMeta(name))
	}
	return strings.Join(patterns, "|")
}

func loadConformanceImages(t *testing.T, nodes ...string) {
	t.Helper()
	images, err := filepath.Glob(root + "/bin/conformance-images/*.tar")
	must(t, err)
	for _, node := range nodes {
		for _, image := range images {
			mustRun(t, harness.Command{Path: scripts + "load.sh", Args: []string{image}, Env: []string{"ON_NODE=" + node}})
		}
	}
}

// runSpecs leaves its output and its report in bin/conformance-NAME. A spec that skips itself counts as failed.
func runSpecs(t *testing.T, name, kubeconfig, focus string, excepted []string) (passed, failed []string) {
	t.Helper()
	results := filepath.Join(harness.Root(t), "bin", "conformance-"+name)
	must(t, errors.Join(os.RemoveAll(results), os.MkdirAll(results, 0o750)))
	log, err := os.Create(filepath.Join(results, "log"))
	must(t, err)
	t.Logf("running the specs; see %s", log.Name())
	// Most specs wait rather than compute. Ginkgo runs the serial ones alone, afterwards.
	ginkgo := exec.CommandContext(t.Context(), harness.Tool(t, "ginkgo"), "--procs=8", "--timeout=2h", "--no-color", "--silence-skips", "--focus="+focus, "--skip="+anyOf(excepted),
		"--output-dir="+results, "--json-report=report.json", harness.Tool(t, "conformance.test"), "--",
		"--kubeconfig="+kubeconfig, "--kubectl-path="+harness.Tool(t, "kubectl"), "--provider=skeleton", "--num-nodes=2", "--disable-log-dump")
	ginkgo.Stdout, ginkgo.Stderr = log, log
	outcome := errors.Join(ginkgo.Run(), log.Close())

	var reports []types.Report
	text, err := os.ReadFile(filepath.Join(results, "report.json"))
	if err = errors.Join(err, json.Unmarshal(text, &reports)); err != nil {
		t.Fatal(errors.Join(outcome, err))
	}
	for _, spec := range reports[0].SpecReports {
		switch {
		case spec.LeafNodeType != types.NodeTypeIt && spec.Failed():
			t.Fatalf("the suite failed in %s: %s", spec.LeafNodeType, spec.FailureMessage())
		case spec.LeafNodeType != types.NodeTypeIt || !regexp.MustCompile(focus).MatchString(spec.FullText()) || slices.Contains(excepted, spec.FullText()):
		case spec.State == types.SpecStatePassed:
			passed = append(passed, spec.FullText())
		default:
			failed = append(failed, spec.FullText())
		}
	}
	return passed, failed
}
