package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"k8s.io/client-go/kubernetes"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/test/harness"
)

// tenantPod is a pod that prints a line and waits. More of its spec, and of its container, may be given as YAML pairs.
func tenantPod(name, says, spec, container string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, namespace: shop}
spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: "apistack.dev/test/tenant:local", stdin: true, command: [sh, -c, "echo %s; exec sh"], %s}], %s}`,
		name, says, container, spec)
}

// host is the namespace in which the stack's pods run.
func (s stack) host(t *testing.T) stack {
	t.Helper()
	return stack{namespace: s.get(t).Status.WorkloadNamespace}
}

func TestPodsRunOnTheHost(t *testing.T) {
	t.Parallel()
	s, neighbour := newStack(t), newStack(t)
	const spec = `workloads:
  mode: Host
  host:
    quota: {requests.memory: 1Gi}
    defaultResources: {requests: {memory: 8Mi}}
    ingresses: {className: edge, controllerNamespace: edge, domains: [shop.example.com]}`
	const neighbourSpec = "{storage: {ephemeral: {}}, deletionPolicy: Delete, workloads: {mode: Host}, rotation: {overlap: 1s}}"
	neighbour.apply(t, neighbourSpec)
	s.run(t, spec)
	host := s.host(t)
	t.Cleanup(func() {
		must(t, run("kubectl", "delete", "namespace", host.namespace, "--ignore-not-found", "--wait=false"))
	})

	s.installShop(t, "--set", "database=true", "--set", "etcdImage="+os.Getenv("APISTACK_IMAGE"))
	s.wantShopWorks(t)
	s.wantPodEnvironment(t)
	neighbour.awaitReady(t)
	neighbour.installShop(t)
	s.wantApartFrom(t, neighbour)
	s.wantRefusalsShown(t)
	s.wantChangesFollowed(t)

	t.Log("a rotation beside it, and outages")
	neighbour.apply(t, strings.Replace(neighbourSpec, "overlap: 1s", "overlap: 1s, ca: second, serviceAccountKey: second", 1))
	s.wantOutagesHarmless(t, spec)
	neighbour.awaitStalled(t, "NodesBehind", "node node: replace its pods")
	neighbour.awaitSaid(t, "", "-n shop exec deploy/web -- tenant whoami", "system:serviceaccount:shop:web")
	neighbour.replaceShop(t)
	neighbour.await(t, "the old keys to go", func(status v1alpha1.ApiServerStackStatus) bool { return len(status.Rotations) == 0 })
	neighbour.awaitSaid(t, "", "-n shop exec deploy/web -- tenant whoami", "system:serviceaccount:shop:web")
	neighbour.awaitSaid(t, order, "-n shop create -f -", "the shop is closed")

	t.Log("deleting both")
	s.mustInside(t, "", "-n", "shop", "exec", "db-0", "--", "sh", "-c", "echo stock >/data/kept")
	gone := neighbour.host(t).namespace
	neighbour.beside(t, "delete", "stack", neighbour.name, "--wait=false")
	s.beside(t, "delete", "stack", s.name)
	host.awaitOutput(t, "persistentvolumeclaim/"+translate.Name("shop", "data-db-0"), "get", "pods,services,secrets,poddisruptionbudgets,rolebindings,pvc", "-o", "name")
	s.run(t, spec)
	s.awaitSaid(t, "", "-n shop exec db-0 -- cat /data/kept", "stock")
	s.mustInside(t, "", "-n", "shop", "patch", "pvc", "data-db-0", "--type=json", "-p", `[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/backup"}]`)
	s.mustInside(t, "", "-n", "shop", "delete", "statefulset/db", "pvc/data-db-0", "--wait=false")
	s.awaitSaid(t, "", "-n shop get pvc data-db-0 -o jsonpath={.metadata.finalizers}", `["apistack.dev/host-volume","example.com/backup"]`)
	host.awaitOutput(t, "Bound", "get", "pvc", "-o", "jsonpath={..phase} {..deletionTimestamp}")
	s.mustInside(t, "", "-n", "shop", "patch", "pvc", "data-db-0", "--type=json", "-p", `[{"op": "remove", "path": "/metadata/finalizers/1"}]`)
	host.awaitOutput(t, "", "get", "pvc", "-o", "name")
	host.awaitOutput(t, "", "get", "namespace", gone, "--ignore-not-found")
}

// wantPodEnvironment checks what a pod sees of its surroundings, and the streams that wantShopWorks leaves out.
func (s stack) wantPodEnvironment(t *testing.T) {
	t.Helper()
	name := s.webPod(t)
	inPod := func(script string) string {
		return s.mustInside(t, "", "-n", "shop", "exec", name, "--", "sh", "-ec", script)
	}
	got := inPod(`echo $POD_NAME $POD_NAMESPACE $GREETING $(hostname) $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)`)
	if want := fmt.Sprintf("%s shop hello %[1]s shop\n", name); got != want {
		t.Errorf("the pod sees %q, want %q", got, want)
	}
	wantText(t, inPod(`wget -qO- http://$WEB_SERVICE_HOST:$WEB_SERVICE_PORT; wget -qO- http://db.shop.svc.cluster.local:8080; nslookup -type=srv _http._tcp.db.shop.svc.cluster.local`),
		"this is "+name, "this is db-0", "8080 db-0.db.shop.svc.cluster.local")
	s.awaitSaid(t, "", "-n shop exec db-0 -- hostname -f", "db-0.db.shop.svc.cluster.local")
	// A header that promises a question, and no more.
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "demo-syncer."+s.namespace+".svc:53")
	must(t, err)
	_, err = conn.Write([]byte{0, 12, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0})
	must(t, err)
	answer, err := (&dns.Conn{Conn: conn}).ReadMsg()
	if must(t, errors.Join(err, conn.Close())); answer.Rcode != dns.RcodeFormatError {
		t.Errorf("half a query got %s", answer)
	}
	wantText(t, inPod("nslookup -type=a "+s.name+"-apiserver."+s.namespace+".svc.cluster.local || true"), "NXDOMAIN")
	wantText(t, s.mustInside(t, "", "-n", "shop", "get", "events", "--field-selector=involvedObject.name="+name), "Successfully assigned shop/"+name+" to node")
	wantText(t, s.mustInside(t, "", "-n", "shop", "get", "events", "--field-selector=reason=Started", "-o", "name"), "event/"+name+".")
	s.awaitSaid(t, "", "get nodes", "node", " Ready")

	s.mustInside(t, "", "-n", "shop", "cp", harness.WriteFile(t, "note", "copied"), name+":/tmp/note")
	wantText(t, inPod("cat /tmp/note"), "copied")
}

func (s stack) wantApartFrom(t *testing.T, neighbour stack) {
	t.Helper()
	t.Log("two stacks with equal names")
	for _, each := range []stack{s, neighbour} {
		each.mustInside(t, tenantPod("twin", each.namespace, "", ""), "create", "-f", "-")
	}
	for _, each := range []stack{s, neighbour} {
		each.awaitSaid(t, "", "-n shop logs twin", each.namespace)
		each.awaitSaid(t, "", "-n shop exec twin -- wget -qO- http://web", each.webPod(t))
	}
	s.mustInside(t, "echo attached >/tmp/word; sleep 1; exit\n", "-n", "shop", "attach", "-i", "twin")
	s.awaitSaid(t, "", "-n shop logs twin --previous", s.namespace)

	// The neighbour's administrator knows every name and address, and can write any into its own objects.
	theirs, hostedPod := s.host(t).namespace, translate.Name("shop", "db-0")
	for _, path := range []string{"shop/db-0/db", theirs + "/" + hostedPod + "/db", "..%2F" + theirs + "/" + hostedPod + "/db"} {
		if result := neighbour.inside(t, "", "get", "--raw", "/api/v1/nodes/node/proxy/containerLogs/"+path); !strings.Contains(result.Stderr, "NotFound") {
			t.Errorf("the neighbour asked for the logs of %s, and got %s%s", path, result.Stdout, result.Stderr)
		}
	}
	address := s.mustInside(t, "", "-n", "shop", "get", "pod", "db-0", "-o", "jsonpath={.status.podIP}")
	neighbour.mustInside(t, tenantPod("forged", "", "schedulingGates: [{name: example.com/wait}]", ""), "create", "-f", "-")
	neighbour.mustInside(t, "", "-n", "shop", "patch", "pod", "forged", "--subresource=status", "-p", `{"status": {"podIP": "`+address+`"}}`)
	neighbour.awaitSaid(t, "", "get --raw /api/v1/namespaces/shop/pods/forged:8080/proxy/", "spec.network.allowedEgress")

	own := neighbour.mustInside(t, "", "-n", "shop", "get", "pod", neighbour.webPod(t), "-o", "jsonpath={.status.podIP}")
	neighbour.mustInside(t, fmt.Sprintf(`apiVersion: v1
kind: List
items: [
  {apiVersion: v1, kind: Service, metadata: {name: manual}, spec: {ports: [{port: 8080}], externalIPs: [%s]}},
  {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual, labels: {kubernetes.io/service-name: manual}},
   addressType: IPv4, ports: [{name: "", port: 8080}], endpoints: [{addresses: [%s]}, {addresses: [%s]}]}]`, nodeIP, address, own), "-n", "shop", "create", "-f", "-")
	neighbour.awaitSaid(t, "", "-n shop describe service manual", "RefusedByHost", "spec.externalIPs")
	neighbour.host(t).awaitOutput(t, own, "get", "service,endpointslice", translate.Name("shop", "manual"), "-o", "jsonpath={..externalIPs[*]} {..addresses[*]}")

	syncer := "--as=system:serviceaccount:" + neighbour.namespace + ":demo-syncer"
	for _, namespace := range []string{theirs, neighbour.namespace} {
		wantText(t, tryKubectl(t, "", syncer, "-n", namespace, "get", "secrets").Stderr, "Forbidden")
	}
}

func (s stack) wantRefusalsShown(t *testing.T) {
	t.Helper()
	t.Log("what the host refuses")
	const claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: odd, namespace: shop}\n" +
		"spec: {storageClassName: unheard-of, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	cases := []struct{ object, manifest, says string }{
		{"pod/privileged", tenantPod("privileged", "", "", "securityContext: {privileged: true}"), `pods "privileged" is forbidden: violates PodSecurity "baseline`},
		{"pod/rooted", tenantPod("rooted", "", "volumes: [{name: root, hostPath: {path: /}}]", ""), "spec.volumes[0].hostPath"},
		{"pod/greedy", tenantPod("greedy", "", "", "resources: {requests: {memory: 2Gi}}"), `pods "greedy" is forbidden: exceeded quota`},
		{"pod/pinned", tenantPod("pinned", "", "nodeSelector: {kubernetes.io/hostname: elsewhere}", ""), "spec.nodeSelector"},
		{"pod/thief", tenantPod("thief", "", "", "envFrom: [{secretRef: {name: demo-keys}}]"), `secret "demo-keys" not found`},
		{"pvc/odd", claim, `"unheard-of" not found`},
	}
	for _, c := range cases {
		s.mustInside(t, c.manifest, "create", "-f", "-")
	}
	for _, c := range cases {
		s.awaitSaid(t, "", "-n shop get "+c.object+" -o jsonpath={.status.phase}:{..message}", "Pending:", c.says)
		s.awaitSaid(t, "", "-n shop events --types=Warning --for "+c.object, c.says)
	}
	for _, c := range cases {
		s.mustInside(t, "", "-n", "shop", "delete", c.object)
	}

	s.mustInside(t, "", "-n", "shop", "create", "ingress", "theirs", "--rule=bank.example.com/=web:80")
	s.mustInside(t, "", "-n", "shop", "create", "ingress", "ours", "--rule=www.shop.example.com/=web:80,tls=web", "--annotation=snippet=evil")
	s.awaitSaid(t, "", "-n shop events --for ingress/theirs", "spec.rules[0].host")
	host, web := s.host(t), translate.Name("shop", "web")
	host.awaitOutput(t, "edge "+web+" "+web, "get", "ingresses", "-o", "jsonpath={..ingressClassName} {..service.name} {..secretName} {..snippet}")
	host.beside(t, "patch", "ingress", translate.Name("shop", "ours"), "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"hostname": "edge.example.com"}]}}}`)
	s.awaitSaid(t, "", "-n shop get ingress ours", "edge.example.com")
}

func (s stack) wantChangesFollowed(t *testing.T) {
	t.Helper()
	t.Log("changes on either side")
	host, first := s.host(t), s.webPod(t)
	s.mustInside(t, "", "-n", "shop", "patch", "configmap", "web", "-p", `{"data": {"greeting": "welcome back"}}`)
	s.awaitSaid(t, "", "-n shop exec "+first+" -- cat /config/greeting", "welcome back")

	// A token that has fallen due.
	tokens := translate.TokensName("shop", first)
	old := string(host.secret(t, tokens).Data[translate.TokenKey(0)])
	host.beside(t, "annotate", "--overwrite", "secret", tokens, "apistack.dev/refresh-at=2000-01-01T00:00:00Z")
	harness.Eventually(t, "a new token that works", func() error {
		if token := string(host.secret(t, tokens).Data[translate.TokenKey(0)]); token != old {
			_, err := kubernetes.NewForConfigOrDie(s.withToken(t, token)).Discovery().ServerGroups()
			return err
		}
		return errors.New("the token is the same")
	})

	// A drain would need no --force.
	kubectl(t, "", "drain", "node", "--dry-run=client", "--pod-selector="+translate.KindLabel, "--delete-emptydir-data")
	host.beside(t, "delete", "pod", translate.Name("shop", first))
	s.mustInside(t, "", "-n", "shop", "wait", "--for=delete", "pod/"+first, "--timeout="+harness.Timeout.String())
	s.awaitSaid(t, "", "-n shop exec deploy/web -- env", "GREETING=welcome back")
	host.awaitOutput(t, "", "get", "secret", tokens, "--ignore-not-found")
}

// wantOutagesHarmless takes each API from the syncer, and restarts it meanwhile.
func (s stack) wantOutagesHarmless(t *testing.T, spec string) {
	t.Helper()
	host := s.host(t)
	everything := func() string {
		return host.beside(t, "get", "pods,services,configmaps,secrets,pvc", "-o", `jsonpath={range .items[*]}{.metadata.uid} {.metadata.deletionTimestamp} {.status.containerStatuses[*].containerID}{"\n"}{end}`)
	}
	restartSyncer := func() { s.beside(t, "delete", "pods", "-l", "app.kubernetes.io/component=syncer") }
	s.mustInside(t, "", "-n", "shop", "delete", "pod", "twin")
	host.awaitOutput(t, "", "get", "secret", translate.TokensName("shop", "twin"), "--ignore-not-found")
	before := everything()

	s.run(t, spec+"\nsuspend: true")
	s.beside(t, "scale", "deployment", "demo-apiserver", "--replicas=0")
	s.awaitOutput(t, "", "get", "pods", "-l", "app.kubernetes.io/component=apiserver", "-o", "name")
	wantText(t, host.beside(t, "exec", translate.Name("shop", "db-0"), "-c", "db", "--", "wget", "-qO-", "http://web"), "this is web-")
	host.beside(t, "delete", "rolebinding", "apistack")
	restartSyncer()
	s.run(t, spec)

	s.mustInside(t, tenantPod("twin", "back", "dnsPolicy: Default", ""), "create", "-f", "-")
	s.awaitSaid(t, "", "-n shop exec twin -- tenant whoami", "system:serviceaccount:shop:default")
	if after := everything(); !holdsAll(after, strings.SplitAfter(before, "\n")...) {
		t.Errorf("the host had\n%sand now has\n%s", before, after)
	}
}

func TestHostModeComesAndGoes(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	const plain = "storage: {ephemeral: {}}"
	s.run(t, plain)
	s.mustInside(t, "", "create", "namespace", "shop")
	s.awaitSaid(t, tenantPod("early", "running at last", "", ""), "create -f -", "pod/early created")

	s.run(t, plain+"\nreplicas: 2\nworkloads: {mode: Host}")
	host := s.host(t)
	s.awaitSaid(t, "", "-n shop logs early", "running at last")
	leader, _, _ := strings.Cut(host.beside(t, "get", "lease", "syncer", "-o", "jsonpath={.spec.holderIdentity}"), "_")
	s.beside(t, "delete", "pod", leader, "--wait=false")
	s.mustInside(t, tenantPod("late", "the other syncer leads", "", ""), "create", "-f", "-")
	s.awaitSaid(t, "", "-n shop logs late", "the other syncer leads")

	s.applyUnchecked(t, plain)
	s.awaitStalled(t, "InvalidSpec", "spec.workloads.mode", "has pods on nodes: node")
	s.mustInside(t, "", "-n", "shop", "delete", "pods", "--all")
	s.await(t, "the mode to be left", func(status v1alpha1.ApiServerStackStatus) bool { return status.WorkloadNamespace == "" })
	s.awaitOutput(t, "", "get", "deployments,services,secrets", "-l", "app.kubernetes.io/component=syncer", "-o", "name")
	s.awaitOutput(t, "", "get", "namespace", host.namespace, "--ignore-not-found")
	s.awaitSaid(t, "", "get nodes,storageclasses,endpointslices -A", "No resources")
	s.awaitSaid(t, "", "get service kubernetes -o jsonpath={.spec.clusterIP}:", ".0.1:")
}
