package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/test/harness"
)

// connects says whether a pod in the namespace shop can open a connection to "HOST PORT".
func (s stack) connects(t *testing.T, pod, address string) bool {
	t.Helper()
	return s.inside(t, "", "-n", "shop", "exec", pod, "--", "sh", "-c", "tenant connect "+address).ExitCode == 0
}

func (s stack) awaitConnects(t *testing.T, want bool, pod, address string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("a call from %s to %s to succeed: %t", pod, address, want), func() error {
		if s.connects(t, pod, address) != want {
			return errors.New("it is the other way")
		}
		return nil
	})
}

func (s stack) putPolicy(t *testing.T, spec string) {
	t.Helper()
	s.mustInside(t, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: own}, spec: {podSelector: {}, policyTypes: [Ingress, Egress], "+spec+"}}",
		"-n", "shop", "apply", "-f", "-")
}

// wantPoliciesNarrow ends with a policy that asks for everything.
func (s stack) wantPoliciesNarrow(t *testing.T) {
	t.Helper()
	t.Log("the tenant's own policies")
	const api = "kubernetes.default 443"
	web := s.field(t, "pod/"+s.webPod(t), ".status.podIP")
	s.putPolicy(t, "")
	s.awaitConnects(t, false, "db-0", "web 80")
	s.awaitConnects(t, false, "db-0", api)

	s.putPolicy(t, `
  ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}, podSelector: {matchLabels: {app: db}}}], ports: [{port: 8080}]}],
  egress: [{to: [{podSelector: {}}]}, {ports: [{port: 443}]}]`)
	s.awaitConnects(t, true, "db-0", "web 80")
	s.awaitConnects(t, true, "db-0", api)
	if s.connects(t, "db-0", web+" 8443") || s.connects(t, "plain", web+" 8080") {
		t.Error("a call passes that the policy does not allow")
	}

	s.putPolicy(t, "ingress: [{}], egress: [{}, {to: [{ipBlock: {cidr: 10.0.0.0/8}}, {namespaceSelector: {}}]}]")
	s.awaitConnects(t, true, "plain", web+" 8443")
	syncer := "--as=system:serviceaccount:" + s.namespace + ":demo-syncer"
	wantText(t, tryKubectl(t, "", syncer, "-n", s.host(t).namespace, "delete", "networkpolicy", "apistack").Stderr, "Forbidden")
}

// wantLoadBalancer calls one from outside the cluster's nodes.
func (s stack) wantLoadBalancer(t *testing.T) {
	t.Helper()
	s.mustInside(t, "", "-n", "shop", "expose", "deployment", "web", "--name=public", "--type=LoadBalancer", "--port=80", "--target-port=8080")
	harness.Eventually(t, "the load balancer to answer", func() error {
		return run("tenant", "connect", s.field(t, "service/public", ".status.loadBalancer.ingress[0].ip"), "80")
	})
	port, theirs := s.field(t, "service/public", "..nodePort"), s.beside(t, "get", "service", "demo-apiserver", "-o", "jsonpath={..nodePort}")
	for node := range strings.FieldsSeq(s.mustInside(t, "", "get", "nodes", "-o", `jsonpath={..addresses[?(@.type=="InternalIP")].address}`)) {
		// That port leads to a pod which the stack's may call, but only a call to their own node is seen to.
		if s.awaitConnects(t, true, "db-0", node+" "+port); !isIPv6(t) && node != s.field(t, "pod/db-0", ".status.hostIP") && s.connects(t, "db-0", node+" "+theirs) {
			t.Errorf("a pod reaches port %s of %s, which is none of its stack's Services", theirs, node)
		}
	}
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "loadbalancer", "second", "--tcp=80").Stderr, "exceeded quota")
}

func (s stack) wantDaemonsAndBudgets(t *testing.T) {
	t.Helper()
	t.Log("a DaemonSet, and a drain")
	architecture := kubectl(t, "", "get", "node", workers[0], "-o", "jsonpath={.status.nodeInfo.architecture}")
	s.mustInside(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}},
  spec: {terminationGracePeriodSeconds: 1, nodeSelector: {kubernetes.io/arch: `+architecture+`},
    containers: [{name: main, image: "apistack.dev/test/tenant:local", command: [sleep, "86400"]}]}}}}`, "-n", "shop", "create", "-f", "-")
	s.awaitSaid(t, "", "-n shop get daemonset agent -o jsonpath={.status.desiredNumberScheduled}/{.status.numberReady}", "3/3")
	if got := s.mustInside(t, "", "get", "nodes", "-o", `jsonpath={..labels.topology\.kubernetes\.io/zone}`); got != "a b c" {
		t.Errorf("the nodes are in the zones %q; the one of the control plane is not the stack's to use", got)
	}

	host, web := s.host(t), s.webPod(t)
	worker := s.field(t, "pod/"+web, ".spec.nodeName")
	s.mustInside(t, "", "-n", "shop", "create", "poddisruptionbudget", "web", "--selector=app=web", "--max-unavailable=0")
	host.awaitOutput(t, "1 1", "get", "poddisruptionbudgets", "-o", "jsonpath={..minAvailable} {..currentHealthy}")
	t.Cleanup(func() { kubectl(t, "", "uncordon", worker) })
	drained := tryKubectl(t, "", "drain", worker, "--pod-selector="+translate.KindLabel, "--delete-emptydir-data", "--timeout="+harness.Timeout.String())
	if wantText(t, drained.Stderr, translate.Name("shop", web), "disruption budget"); drained.ExitCode != 0 {
		t.Errorf("the budget held the drain up for good: %s", drained.Stderr)
	}
	s.awaitSaid(t, "", "get node "+worker, "SchedulingDisabled")
	s.awaitSaid(t, "", "-n shop get deployment web -o jsonpath={.status.availableReplicas}", "1")
	if now := s.field(t, "pod/"+s.webPod(t), ".spec.nodeName"); now == worker {
		t.Errorf("the pod is still on %s", now)
	}
}
