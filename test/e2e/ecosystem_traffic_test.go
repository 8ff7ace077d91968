package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"apistack.dev/apistack/test/harness"
)

const traefikObjects = `
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: traefik}, spec: {controllerName: traefik.io/gateway-controller}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: default}
spec:
  gatewayClassName: traefik
  listeners: [{name: tls, port: 9443, protocol: TLS, tls: {mode: Passthrough}, allowedRoutes: {namespaces: {from: All}}}]
`

func TestEcosystemTraefik(t *testing.T) {
	crds := os.Getenv("GATEWAY_API") + "/config/crd/standard"
	installCRDs(t, crds)
	kubectl(t, traefikObjects, "apply", "-f", "-")
	t.Cleanup(func() { kubectl(t, "", "delete", "-f", crds) })
	const address = "127.0.0.1:9443"
	startProgram(t, nil, ecosystem+"conda/bin/traefik", "--entrypoints.tls.address="+address, "--log.level=INFO",
		"--providers.kubernetesgateway", "--providers.kubernetesingressnginx", "--global.checknewversion=false", "--global.sendanonymoususage=false")

	for via, settings := range map[string]string{"Ingress": "ingress: {className: nginx}", "TLSRoute": "tlsRoute: {parentRefs: [{name: edge, namespace: default}]}"} {
		t.Run(via, func(t *testing.T) {
			s := newStack(t)
			spec := fmt.Sprintf("expose: {hostname: %s.example.com, port: 9443, via: %s, %s}\n", s.namespace, via, settings)
			s.run(t, spec)
			config := dialling(s.admin(t), address)
			harness.Eventually(t, "Traefik to carry a client certificate to "+config.Host, func() error { return listNamespaces(t, config) })

			client := httpClient(t, config)
			requests := startLoad(t, config.Host, func() *http.Client { return client })
			s.run(t, spec+sleepy)
			requests.finish(t)
			s.awaitAsleep(t)
			must(t, listNamespaces(t, config))
		})
	}
}

func TestEcosystemPrometheus(t *testing.T) {
	const promtool, address = ecosystem + "debian/usr/bin/promtool", "127.0.0.1:9090"
	mustRun(t, harness.Command{Path: promtool, Args: []string{"test", "rules", root + "/test/gitops/testdata/alerts_test.yaml"}})

	must(t, installChart("--set", "monitoring.stacks.enabled=true"))
	t.Cleanup(func() { must(t, installChart()) })
	example, err := os.ReadFile(root + "/examples/prometheus/prometheus.yaml")
	must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%s/charts/apistack/monitoring/alerts.yaml]\n", harness.Root(t)) +
		strings.ReplaceAll(string(example), "- role: pod\n", "- role: pod\n        kubeconfig_file: "+os.Getenv("KUBECONFIG")+"\n")
	startProgram(t, nil, ecosystem+"conda/bin/prometheus", "--config.file="+harness.WriteFile(t, "prometheus.yaml", config),
		"--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address)

	// awaitSeries waits until a query has so many results.
	awaitSeries := func(want int, query string, args ...any) {
		t.Helper()
		query = fmt.Sprintf(query, args...)
		harness.Eventually(t, fmt.Sprint(want, " results of ", query), func() error {
			result := harness.Command{Path: promtool, Args: []string{"query", "instant", "http://" + address, query}}.Run(t)
			if result.ExitCode != 0 || strings.Count(result.Stdout, "=>") != want {
				return errors.New(result.Stdout + result.Stderr)
			}
			return nil
		})
	}
	shared, own, sleeper := newDataStore(t, "managed: {}"), newStack(t), newStack(t)
	shared.admit(t, sleeper)
	own.apply(t, "replicas: 2")
	sleeper.run(t, shared.storage())
	awaitSeries(3, `up{job=~"apistack-(operator|gateway)-metrics"} == 1`)
	awaitSeries(2, `sum by (pod) (apiserver_request_total{namespace=%q, stack="demo"})`, own.namespace)
	awaitSeries(1, `etcd_server_has_leader{namespace=%q, stack="demo"} == 1`, own.namespace)
	awaitSeries(1, `etcd_server_has_leader{datastore=%q} == 1`, shared)
	awaitSeries(1, `sum(apiserver_request_total{namespace=%q})`, sleeper.namespace)

	t.Log("a stack falls asleep while it is scraped, and stays so")
	sleeper.apply(t, shared.storage()+sleepy)
	sleeper.awaitAsleep(t)
	scalings := sleeper.scalings(t)
	awaitSeries(1, `sum(sum_over_time(apistack_stack_asleep{namespace=%q}[5m])) >= 30`, sleeper.namespace)
	awaitSeries(0, `up{namespace=%q}`, sleeper.namespace)
	if sleeper.scalings(t) != scalings {
		t.Error("it was woken")
	}

	t.Log("an alert from the operator's own series")
	awaitSeries(0, "ALERTS")
	own.apply(t, strings.ReplaceAll(refusedLater, "\n  ", "\n"))
	awaitSeries(1, `ALERTS{alertname="ApiStackStalled", namespace=%q, reason="NoGatewayAPI"}`, own.namespace)
}
