package e2e

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/test/harness"
)

var workers = []string{"worker-1", "worker-2", "worker-3"}

// installOnWorkers installs the operator as a platform team would, and returns the address of the gateway's load balancer.
func installOnWorkers(t *testing.T) (gateway string) {
	t.Helper()
	must(t, installChart("--values", "testdata/workers.yaml"))
	operator := stack{namespace: operatorNamespace}
	harness.Eventually(t, "the earlier pods to go", func() error {
		if left := operator.beside(t, "get", "pods", "-o", "jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}"); left != "" {
			return errors.New(left)
		}
		return nil
	})
	return net.JoinHostPort(operator.beside(t, "get", "service", "apistack-gateway", "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}"), "443")
}

// fault does to a worker one of the things that fault.sh can.
func fault(t *testing.T, what, worker string) {
	t.Helper()
	mustRun(t, harness.Command{Path: scripts + "fault.sh", Args: []string{what, worker}})
}

func drain(t *testing.T, worker string) {
	t.Helper()
	kubectl(t, "", "drain", worker, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout="+harness.Timeout.String())
}

// pods are the running ones of a component, but those that are being deleted.
func (s stack) pods(t *testing.T, component string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	must(t, cluster.List(t.Context(), &list, client.InNamespace(s.namespace), client.MatchingLabels{"app.kubernetes.io/component": component}))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning
	})
}

func (s stack) wantSpread(t *testing.T, component string, want int) {
	t.Helper()
	nodes := sets.New[string]()
	for _, pod := range s.pods(t, component) {
		nodes.Insert(pod.Spec.NodeName)
	}
	if nodes.Len() != want {
		t.Errorf("the pods of %s are on %v, want %d nodes", component, sets.List(nodes), want)
	}
}

func TestWorkersComeAndGo(t *testing.T) {
	s := newStack(t)
	gateway := installOnWorkers(t)
	s.run(t, `
replicas: 2
storage: {dedicated: {members: 3, size: 512Mi}}
audit: {policy: {rules: [{level: Metadata, verbs: [list], resources: [{resources: [namespaces]}], users: ["apistack:admin"]}]}}`)
	s.wantSpread(t, "etcd", 3)
	s.wantSpread(t, "apiserver", 2)
	stack{namespace: operatorNamespace}.wantSpread(t, "gateway", 2)

	config := dialling(s.admin(t), gateway)
	// The tests are where the load balancer is, so they can call from an address that is no node's.
	own := netip.MustParseAddrPort(gateway).Addr().Next()
	stranger := rest.CopyConfig(config)
	stranger.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialTCP(ctx, network, netip.AddrPortFrom(own, 0), netip.MustParseAddrPort(gateway))
	}
	must(t, listNamespaces(t, stranger))
	wantText(t, s.beside(t, "logs", "-l", "app.kubernetes.io/component=apiserver", "--tail=-1"), `"sourceIPs":["`+own.String()+`",`)

	requests := loadAs(t, config, 4*loadInterval)
	drained := s.busiestWorker(t)
	drain(t, drained)
	wantText(t, tryKubectl(t, "", "drain", workers[(slices.Index(workers, drained)+1)%3], "--dry-run=server", "--delete-emptydir-data",
		"--pod-selector=app.kubernetes.io/component=etcd", "--timeout=1s").Stderr, "disruption budget")
	kubectl(t, "", "uncordon", drained)
	s.awaitReady(t)
	requests.wantNoFailures(t, "a drain")

	cut := s.busiestWorker(t)
	fault(t, "cut", cut)
	t.Cleanup(func() { fault(t, "reconnect", cut) })
	requests.tolerateFailures(t, "the loss of a node")
	requests.stop()
	if ready := kubectl(t, "", "get", "node", cut, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`); ready != "True" {
		t.Error("writes went on only after the cluster had noticed the loss")
	}
	fault(t, "reconnect", cut)
	s.awaitReady(t)
	wantConfigMapsAs(t, config, requests.acknowledged())
}

// busiestWorker has one of the stack's API servers, and a gateway too. Of three nodes, one must.
func (s stack) busiestWorker(t *testing.T) string {
	t.Helper()
	servers := s.pods(t, "apiserver")
	for _, gateway := range (stack{namespace: operatorNamespace}).pods(t, "gateway") {
		if slices.ContainsFunc(servers, func(server corev1.Pod) bool { return server.Spec.NodeName == gateway.Spec.NodeName }) {
			return gateway.Spec.NodeName
		}
	}
	t.Fatal("no node has both an API server and a gateway")
	return ""
}
