package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/test/harness"
)

// TestWorkersCarryModeNone takes a stack through all that needs the network, behind a load balancer that is slow to follow.
func TestWorkersCarryModeNone(t *testing.T) {
	installOnWorkers(t)
	shared, s := newDataStore(t, "managed: {members: 3}"), newStack(t)
	shared.admit(t, s)
	const exposed = "expose: {service: {type: LoadBalancer, annotations: {test.apistack.dev/lag: 10s}}}\nserver: {shutdownDelay: 15s}\n"
	s.run(t, exposed)
	requests := s.load(t)
	s.run(t, exposed+"admission: {enable: [AlwaysPullImages]}")
	requests.wantNoFailures(t, "a rollout")
	written := requests.finish(t)

	t.Log("a webhook in the management cluster")
	for _, address := range []string{
		kubectl(t, "", "get", "node", "node", "-o", "jsonpath={.status.addresses[0].address}"),
		kubectl(t, "", "-n", operatorNamespace, "get", "service", "apistack-webhook", "-o", "jsonpath={.spec.clusterIP}"),
		stack{namespace: operatorNamespace}.pods(t, "operator")[0].Status.PodIP,
	} {
		url := "https://" + net.JoinHostPort(address, "443")
		s.mustInside(t, fmt.Sprintf(tenantWebhook, url, `""`), "apply", "-f", "-")
		s.awaitSaid(t, podTemplate, "create --dry-run=server -f -", url, "spec.network.allowedEgress")
	}

	t.Log("a move, a backup, and sleep")
	s.run(t, exposed+shared.storage())
	kubectl(t, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: backups}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 64Mi}}}}",
		"-n", s.namespace, "create", "-f", "-")
	s.putSecret(t, "backup", map[string][]byte{"key": []byte(passphrase)})
	s.run(t, exposed+shared.storage()+"sleep: {afterIdle: 20s}\n"+`backup: {destination: {url: "volume://backups"}, encryptionKey: {name: backup, key: key}}`)
	mustRun(t, harness.Command{Args: []string{"backup", s.name, "-n", s.namespace}})
	s.awaitAsleep(t)

	t.Log("a wake that takes longer than a TLS handshake may")
	s.beside(t, "create", "quota", "full", "--hard=pods=0")
	room := time.AfterFunc(12*time.Second, func() {
		if err := run("kubectl", "-n", s.namespace, "delete", "quota", "full"); err != nil {
			t.Error(err)
		}
	})
	s.mustInside(t, "", "get", "namespaces")
	if room.Stop() {
		t.Error("the stack woke without room for a pod")
	}
	s.wantConfigMaps(t, written)
}

func TestWorkersCarryModeHost(t *testing.T) {
	installOnWorkers(t)
	s, neighbour := newStack(t), newStack(t)
	// The tests are no pod, so only a stack that is exposed admits them.
	const spec = "deletionPolicy: Delete\nworkloads: {mode: Host, host: {quota: {services.loadbalancers: 1, services.nodeports: 2}}}\nexpose: {service: {type: LoadBalancer}}"
	neighbour.apply(t, spec)
	if warnings := s.run(t, spec).Status.Warnings; len(warnings) > 0 {
		t.Errorf("the stack warns: %q", warnings)
	}
	s.installShop(t, "--set", "database=true", "--set", "etcdImage="+os.Getenv("APISTACK_IMAGE"))
	s.wantShopWorks(t)
	neighbour.awaitReady(t)
	neighbour.installShop(t)
	s.mustInside(t, tenantPod("plain", "", "dnsPolicy: Default", ""), "create", "-f", "-")
	s.awaitSaid(t, "", "-n shop exec plain -- nslookup web.shop.svc.cluster.local", "Name:")
	s.awaitSaid(t, "", "-n shop exec db-0 -- df -m /data", " 1024 ")
	if !isIPv6(t) { // That cluster enforces no policies.
		s.wantPodsConfined(t, neighbour)
		s.wantPoliciesNarrow(t)
		s.wantPodsConfined(t, neighbour)
	}
	s.wantLoadBalancer(t)
	s.wantDaemonsAndBudgets(t)
}

func (s stack) wantPodsConfined(t *testing.T, neighbour stack) {
	t.Helper()
	serviceAt := func(namespace, name, port string) string {
		return kubectl(t, "", "-n", namespace, "get", "service", name, "-o", "jsonpath={.spec.clusterIP}") + " " + port
	}
	podAt := func(of stack, component, port string) string {
		return of.pods(t, component)[0].Status.PodIP + " " + port
	}
	webAt := func(of stack) string {
		return of.mustInside(t, "", "-n", "shop", "get", "pod", of.webPod(t), "-o", "jsonpath={.status.podIP}") + " 8080"
	}
	forbidden := map[string]string{
		"another tenant's pod":        webAt(neighbour),
		"another tenant's Service":    serviceAt(neighbour.host(t).namespace, translate.Name("shop", "web"), "80"),
		"another tenant's API server": podAt(neighbour, "apiserver", "6443"),
		"another tenant's etcd":       podAt(neighbour, "etcd", "2379"),
		"its own etcd":                podAt(s, "etcd", "2379"),
		"its own etcd's Service":      serviceAt(s.namespace, "demo-etcd", "2379"),
		"the management API":          serviceAt("default", "kubernetes", "443"),
		"the management API's node":   kubectl(t, "", "get", "node", "node", "-o", "jsonpath={.status.addresses[0].address}") + " 6443",
		"the operator":                podAt(stack{namespace: operatorNamespace}, "operator", "8080"),
	}
	// Each address answers a pod that is allowed to call it, so a failure is the policy's doing.
	wantEachAnswers(t, forbidden)
	connects := func(address string) bool { return s.connects(t, "db-0", address) }
	if !connects(webAt(s)) || !connects(podAt(s, "apiserver", "6443")) {
		t.Error("a pod does not reach its own stack")
	}
	for what, address := range forbidden {
		if connects(address) {
			t.Errorf("a pod reaches %s at %s", what, address)
		}
	}
}

// wantEachAnswers calls from every worker, since a pod always admits its own node.
func wantEachAnswers(t *testing.T, addresses map[string]string) {
	t.Helper()
	for what, address := range addresses {
		if !slices.ContainsFunc(workers, func(worker string) bool {
			args := append([]string{harness.Tool(t, "tenant"), "connect"}, strings.Fields(address)...)
			return harness.Command{Path: scripts + "exec.sh", Args: args, Env: []string{"ON_NODE=" + worker}}.Run(t).ExitCode == 0
		}) {
			t.Errorf("nothing listens for %s at %s", what, address)
		}
	}
}

func TestWorkersCarryModeNodes(t *testing.T) {
	installOnWorkers(t)
	s := newStack(t)
	spec := s.runWithMachines(t)
	s.installShop(t, "--set", "etcdImage="+os.Getenv("APISTACK_IMAGE"))
	s.wantShopWorks(t)

	t.Log("a rollout under calls through the tunnel")
	config := s.admin(t)
	client := httpClient(t, config)
	calls := startCalls(t, client, config.Host+"/api/v1/namespaces/shop/services/web:http/proxy/",
		config.Host+"/api/v1/namespaces/shop/pods/"+s.webPod(t)+"/log", config.Host+"/apis/wardle.example.com/v1alpha1/namespaces/shop/flunders")
	spec += "admission: {enable: [DenyServiceExternalIPs]}\n"
	s.run(t, spec)
	calls.stop()
	calls.wantNoFailures(t, "a rollout")

	t.Log("a rotation that nobody attends")
	machine(1).mustRun(t, "cp -L /var/lib/kubelet/pki/kubelet-client-current.pem /run/old.pem")
	s.mustInside(t, "", "-n", "shop", "create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=1")
	web := s.webPod(t)
	s.apply(t, spec+"rotation: {overlap: 5s, ca: second}")
	s.awaitSaid(t, "", "-n kube-system logs -l k8s-app=apistack-node-renewer -c renew", "evicting pod shop/"+web, "disruption budget")
	s.awaitStalled(t, "NodesBehind", "replace its pods")
	s.mustInside(t, "", "-n", "shop", "delete", "poddisruptionbudget", "web")
	s.await(t, "the old CA to go", func(status v1alpha1.ApiServerStackStatus) bool { return len(status.Rotations) == 0 })
	s.awaitReady(t)
	for m := machine(1); m <= 2; m++ {
		harness.Eventually(t, m.name()+" to trust only the new CA", func() error {
			if count := m.mustRun(t, "grep -c BEGIN /etc/kubernetes/pki/ca.crt"); count != "1\n" {
				return errors.New("it has " + count)
			}
			return nil
		})
	}
	s.wantShopWorks(t)
	wantText(t, machine(1).run(t, asNode+" --client-certificate=/run/old.pem --client-key=/run/old.pem get node machine-1").Stderr, "You must be logged in")
}
