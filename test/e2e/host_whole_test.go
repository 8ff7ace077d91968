package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/test/harness"
)

// servingPod answers on port 8080 with its name. It meets the restricted level.
func servingPod(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}}, spec: {terminationGracePeriodSeconds: 1, containers: [{
  securityContext: {runAsUser: 1000, runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}},
  name: main, image: "apistack.dev/test/tenant:local", command: [sh, -c, "echo this is %[1]s >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"]}]}}`, name, labels)
}

// field reads one of an object in the stack's namespace shop.
func (s stack) field(t *testing.T, object, path string) string {
	t.Helper()
	return s.mustInside(t, "", "-n", "shop", "get", object, "-o", "jsonpath={"+path+"}")
}

func TestHostIsAWholeCluster(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.run(t, `
storage: {ephemeral: {}}
deletionPolicy: Delete
workloads:
  mode: Host
  host:
    quota: {services.nodeports: 2, requests.memory: 1Gi}
    defaultResources: {requests: {memory: 8Mi}}
    ingresses: {className: edge, controllerNamespace: edge, domains: [shop.example.com], allowedAnnotations: [example.com/rewrite]}
    services:
      fromHost: [{name: postgres, as: db/postgres}]
      toHost: [{name: shop/web, as: shop-web}]`)
	s.wantHostShown(t)
	s.mustInside(t, "", "create", "namespace", "shop")
	s.awaitSaid(t, servingPod("web", "app: web"), "-n shop create -f -", "pod/web created")
	s.wantServicesReal(t)
	s.wantServicesCross(t)
	s.wantPodsWhole(t)
	s.wantWarnings(t)

	t.Log("without a syncer")
	s.beside(t, "patch", "stack", s.name, "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	s.awaitReady(t)
	s.beside(t, "scale", "deployment", "demo-syncer", "--replicas=0")
	s.awaitOutput(t, "", "get", "pods", "-l", "app.kubernetes.io/component=syncer", "-o", "name")
	wantText(t, s.inside(t, "", "-n", "shop", "create", "deployment", "idle", "--image=none", "--replicas=0").Stderr, "it was not checked")
	if result := s.inside(t, "", "-n", "shop", "create", "service", "clusterip", "late", "--tcp=80", "--request-timeout=3s"); result.ExitCode == 0 {
		t.Error("a Service got an address that the host has not given it")
	}
}

func (s stack) wantHostShown(t *testing.T) {
	t.Helper()
	t.Log("nodes and classes, before any pod")
	const facts = `jsonpath={.status.capacity.cpu}/{.status.nodeInfo.kubeletVersion}/{.metadata.labels.kubernetes\.io/arch}/{.status.conditions[?(@.type=="Ready")].status}`
	s.awaitSaid(t, "", "get node node -o "+facts, kubectl(t, "", "get", "node", "node", "-o", facts))
	if hidden := s.mustInside(t, "", "get", "node", "node", "-o", "jsonpath={.status.images}{.status.nodeInfo.machineID}{.metadata.annotations}{.spec.taints}"); hidden != "" {
		t.Errorf("the node shows %s", hidden)
	}
	s.awaitSaid(t, "", "get storageclasses,ingressclasses", "local (default)", "edge")
	s.mustInside(t, "", "delete", "storageclass", "local")
	s.awaitSaid(t, "", "get storageclasses", "local (default)")
}

func (s stack) wantServicesReal(t *testing.T) {
	t.Helper()
	t.Log("the addresses of Services")
	host, inWeb := s.host(t), "-n shop exec web -- "
	address := s.mustInside(t, "", "-n", "shop", "expose", "pod", "web", "--port=80", "--target-port=8080", "-o", "jsonpath={.spec.clusterIP}")
	s.awaitSaid(t, "", inWeb+"timeout 3 wget -qO- http://"+address, "this is web")
	s.awaitSaid(t, "", inWeb+"nslookup -type=a web.shop.svc.cluster.local", "Address: "+address)
	s.awaitSaid(t, "", inWeb+"nslookup "+address, "web.shop.svc.cluster.local")
	s.awaitSaid(t, "", inWeb+"nslookup "+s.field(t, "pod/web", ".status.podIP"), ".web.shop.svc.cluster.local")

	// A create that fails must leave the Service that is there as it is.
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "nodeport", "web", "--tcp=81").Stderr, "already exists")
	host.awaitOutput(t, address+" 80 ClusterIP", "get", "service", translate.Name("shop", "web"), "-o", "jsonpath={.spec.clusterIP} {..port} {.spec.type}")

	api := s.beside(t, "get", "service", "demo-apiserver", "-o", "jsonpath={.spec.clusterIP}")
	s.awaitSaid(t, "", "get service,endpoints,endpointslice kubernetes -o jsonpath={..clusterIP}/{..ip}/{..endpoints[*].addresses[*]}", api+"/"+api+"/"+api)
	s.awaitSaid(t, "", inWeb+"env KUBERNETES_SERVICE_HOST="+api+" tenant whoami", "system:serviceaccount:shop:default")

	port := s.mustInside(t, "", "-n", "shop", "patch", "service", "web", "-p", `{"spec": {"type": "NodePort"}}`, "-o", "jsonpath={..nodePort}")
	s.awaitSaid(t, "", inWeb+"timeout 3 wget -qO- http://"+nodeIP+":"+port, "this is web")
	wantText(t, s.inside(t, `{apiVersion: v1, kind: Service, metadata: {name: web, resourceVersion: "1"}, spec: {type: NodePort, ports: [{name: new, port: 81}]}}`,
		"-n", "shop", "replace", "-f", "-").Stderr, "Conflict")
	if got := host.beside(t, "get", "service", translate.Name("shop", "web"), "-o", "jsonpath={..port}:{..nodePort}"); got != "80:"+port {
		t.Errorf("a write that was refused has left the copy with the ports %s", got)
	}
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "clusterip", "a/b", "--tcp=80").Stderr, "is invalid", "may not contain")
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "nodeport", "many", "--tcp=1,2,3").Stderr, "forbidden", "services.nodeports")
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "loadbalancer", "public", "--tcp=80").Stderr, "Warning: spec.type", "services.loadbalancers")

	t.Log("another's address and port")
	taken := strings.Fields(s.beside(t, "create", "service", "nodeport", "theirs", "--tcp=80", "-o", "jsonpath={.spec.clusterIP} {..nodePort}"))
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "nodeport", "thief", "--tcp=80", "--node-port="+taken[1]).Stderr, "forbidden", "already allocated")
	s.beside(t, "delete", "service", "theirs")
	wantText(t, s.inside(t, "", "-n", "shop", "create", "service", "clusterip", "squatter", "--tcp=80", "--clusterip="+taken[0]).Stderr, "Warning: spec.clusterIP")
	s.awaitSaid(t, "", "-n shop get service squatter -o jsonpath={.status.conditions[*].type}", "AddressNotRouted")
	if got := host.beside(t, "get", "service", translate.Name("shop", "squatter"), "-o", "jsonpath={.spec.clusterIP}"); got == taken[0] {
		t.Errorf("the tenant has chosen the address %s on the host", got)
	}
	wantText(t, s.inside(t, "", strings.Fields(inWeb+"nslookup "+s.beside(t, "get", "service", "demo-etcd", "-o", "jsonpath={.spec.clusterIP}"))...).Stdout, "NXDOMAIN")
}

func (s stack) wantServicesCross(t *testing.T) {
	t.Helper()
	t.Log("Services of the other side")
	wantText(t, strings.Join(s.get(t).Status.Warnings, "\n"), "fromHost[0].name", "no Service postgres")
	kubectl(t, servingPod("postgres", "app: postgres"), "-n", s.namespace, "create", "-f", "-")
	address := s.beside(t, "expose", "pod", "postgres", "--port=5432", "--target-port=8080", "-o", "jsonpath={.spec.clusterIP}")
	s.awaitSaid(t, "", "-n db get service postgres", address, "5432/TCP")
	s.awaitSaid(t, "", "-n shop exec web -- timeout 3 wget -qO- http://postgres.db:5432", "this is postgres")
	s.awaitPhrases(t, "exec postgres -- timeout 3 wget -qO- http://shop-web", "this is web")
	s.await(t, "the warning to go", func(status v1alpha1.ApiServerStackStatus) bool {
		return !strings.Contains(strings.Join(status.Warnings, "\n"), "fromHost")
	})

	warned := s.inside(t, "", "-n", "shop", "create", "ingress", "web", "--rule=shop.example.com/=web:80", "--annotation=example.com/rewrite=/a", "--annotation=snippet=evil").Stderr
	if wantText(t, warned, "metadata.annotations[snippet] has no effect"); strings.Contains(warned, "rewrite") {
		t.Errorf("an allowed annotation was warned of: %s", warned)
	}
	const annotations = `jsonpath={..example\.com/rewrite}:{..snippet}`
	s.host(t).awaitOutput(t, "/a:", "get", "ingresses", "-o", annotations)
	s.mustInside(t, "", "-n", "shop", "annotate", "ingress", "web", "example.com/rewrite-")
	s.host(t).awaitOutput(t, ":", "get", "ingresses", "-o", annotations)
}

func (s stack) wantPodsWhole(t *testing.T) {
	t.Helper()
	t.Log("a pod's names, files and changes")
	s.mustInside(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, "-n", "shop", "create", "-f", "-")
	s.mustInside(t, tenantPod("whole", "", `subdomain: members, securityContext: {runAsUser: 1000, fsGroup: 2000}, readinessGates: [{conditionType: example.com/open}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`, "resources: {requests: {memory: 16Mi}, limits: {memory: 32Mi}}"), "create", "-f", "-")
	const inPod, token = "-n shop exec whole -- ", "/var/run/secrets/kubernetes.io/serviceaccount/token"
	s.awaitSaid(t, "", inPod+"hostname -f", "whole.members.shop.svc.cluster.local")
	wantText(t, s.mustInside(t, "", strings.Fields(inPod+"stat -Lc %a:%g "+token)...), "640:2000")
	if got := s.field(t, "pod/whole", ".status.initContainerStatuses"); got != "" {
		t.Errorf("the pod shows an init container that it does not have: %s", got)
	}
	harness.Eventually(t, "the token to name the node", func() error {
		review := `{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: "` + s.mustInside(t, "", strings.Fields(inPod+"cat "+token)...) + `"}}`
		if extra := s.mustInside(t, review, "create", "-f", "-", "-o", "jsonpath={.status.user.extra}"); !strings.Contains(extra, `node-name":["node"]`) {
			return errors.New(extra)
		}
		return nil
	})

	const ready = `-n shop get pod whole -o jsonpath={.status.conditions[?(@.type=="Ready")]}`
	s.awaitSaid(t, "", ready, `"False"`, "example.com/open")
	s.mustInside(t, "", "-n", "shop", "patch", "pod", "whole", "--subresource=status", "-p", `{"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}}`)
	s.awaitSaid(t, "", ready, `"True"`)

	resize := func(memory string) {
		s.mustInside(t, "", "-n", "shop", "patch", "pod", "whole", "--subresource=resize", "-p",
			`{"spec": {"containers": [{"name": "main", "resources": {"requests": {"memory": "`+memory+`"}, "limits": {"memory": "`+memory+`"}}}]}}`)
	}
	resize("2Gi")
	s.awaitSaid(t, "", `-n shop get pod whole -o jsonpath={.status.conditions[?(@.type=="PodResizePending")]}`, "Infeasible", "exceeded quota")
	resize("48Mi")
	s.awaitSaid(t, "", `-n shop get pod whole -o jsonpath={..containerStatuses[0].resources.limits.memory}:{.status.conditions[?(@.type=="PodResizePending")]}:`, "48Mi::")

	debug := []string{"-n", "shop", "debug", "web", "--image=apistack.dev/test/busybox:local", "--image-pull-policy=IfNotPresent"}
	s.mustInside(t, "", append(debug, "--profile=baseline", "--container=look", "--target=main", "--", "ps")...)
	s.awaitSaid(t, "", "-n shop logs web -c look", "httpd")
	s.mustInside(t, "", append(debug, "--profile=sysadmin", "--container=root", "--", "true")...)
	s.awaitSaid(t, "", "-n shop get pod web -o jsonpath={.status.ephemeralContainerStatuses}", "RefusedByHost", "PodSecurity")

	volume := s.field(t, "pvc/data", ".spec.volumeName")
	s.awaitSaid(t, "", "get pv "+volume, "Bound", "shop/data", "local", s.field(t, "pvc/data", ".status.capacity.storage"))
	s.mustInside(t, "", "-n", "shop", "delete", "pod/whole", "pvc/data")
	s.awaitSaid(t, "", "get pv", "No resources")
}

func (s stack) wantWarnings(t *testing.T) {
	t.Helper()
	t.Log("what has no effect")
	deployment := func(spec string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: c, image: i}], ` + spec + `}}}}`
	}
	for manifest, want := range map[string]string{
		deployment(""):                 "",
		tenantPod("plain", "", "", ""): "",
		deployment("tolerations: [{key: gpu, operator: Exists}]"):                                     "spec.template.spec.tolerations has no effect",
		deployment("schedulerName: mine"):                                                             "spec.template.spec.schedulerName has no effect",
		deployment("hostNetwork: true"):                                                               "Pod Security level baseline",
		deployment("volumes: [{name: v, nfs: {server: s, path: /}}]"):                                 "Warning: spec.template.spec.volumes[0]",
		tenantPod("rooted", "", "volumes: [{name: v, hostPath: {path: /}}]", ""):                      "Warning: spec.volumes[0].hostPath",
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: mine}, provisioner: p}": "stay pending",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: mine}, handler: runc}":     "permits no RuntimeClass",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: mine}, value: 1}":   "a PriorityClass has no effect",
		"{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}": "no metrics API",
	} {
		result := s.inside(t, manifest, "-n", "shop", "apply", "--dry-run=server", "-f", "-")
		if result.ExitCode != 0 || !strings.Contains(result.Stderr, want) || want == "" && result.Stderr != "" {
			t.Errorf("%s\ngot %q, want a warning of %q", manifest, result.Stderr, want)
		}
	}
	wantText(t, s.inside(t, "", "label", "node", "node", "disk=ssd").Stderr, "does not see a label")
}
