package e2e

import (
	"os"
	"strings"
	"testing"

	"apistack.dev/apistack/test/harness"
)

// metricsServer leads the host's API server to a process beside it.
const metricsServer = `
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Service, metadata: {name: metrics-server, namespace: kube-system}, spec: {ports: [{name: https, port: 443}]}}
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: metrics-server, namespace: kube-system, labels: {kubernetes.io/service-name: metrics-server}}
    addressType: IPv4
    ports: [{name: https, port: 4443}]
    endpoints: [{addresses: [` + nodeIP + `], conditions: {ready: true}}]
  - apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1beta1.metrics.k8s.io}
    spec:
      {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true,
       service: {namespace: kube-system, name: metrics-server}}
`

func TestEcosystemMetricsServer(t *testing.T) {
	kubeconfig := os.Getenv("KUBECONFIG")
	startProgram(t, nil, harness.Tool(t, "metrics-server"), "--secure-port=4443", "--cert-dir="+t.TempDir(), "--metric-resolution=10s", "--kubelet-request-timeout=8s",
		"--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
		"--kubelet-insecure-tls", "--kubelet-preferred-address-types=InternalIP")
	kubectl(t, metricsServer, "apply", "-f", "-")
	t.Cleanup(func() { kubectl(t, metricsServer, "delete", "--ignore-not-found", "-f", "-") })

	s := newStack(t)
	s.run(t, "{storage: {ephemeral: {}}, deletionPolicy: Delete, workloads: {mode: Host}}")
	s.mustInside(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: busy}, spec: {selector: {matchLabels: {app: busy}}, template: {metadata: {labels: {app: busy}},
  spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: "apistack.dev/test/busybox:local", resources: {requests: {cpu: 20m}, limits: {cpu: 100m}},
    command: [timeout, "600", sh, -c, "while :; do :; done"]}]}}}}`, "create", "-f", "-")
	s.awaitSaid(t, "", "top pods --selector=app=busy --containers", "busy-", "main")
	if all := s.mustInside(t, "", "top", "pods", "--all-namespaces", "--no-headers"); strings.Count(all, "\n") != 1 {
		t.Errorf("the stack has one pod, and is told of\n%s", all)
	}
	wantText(t, s.inside(t, "", "top", "pods", "--selector=app=idle").Stderr, "No resources")
	wantText(t, s.inside(t, "", "top", "pods", "--namespace="+s.namespace).Stderr, "No resources")
	s.awaitSaid(t, "", "top nodes", "node ")

	s.mustInside(t, "", "autoscale", "deployment", "busy", "--max=3", "--cpu=50%")
	s.awaitSaid(t, "", "get deployment busy -o jsonpath={.status.availableReplicas}", "3")

	kubectl(t, metricsServer, "delete", "-f", "-")
	s.awaitSaid(t, "", "get apiservice v1beta1.metrics.k8s.io", "NotFound")
}
