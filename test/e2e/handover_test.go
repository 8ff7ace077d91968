//go:build handover

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/test/harness"
)

const (
	// handoverLoadInterval lets two cores serve eight stacks at once.
	handoverLoadInterval = time.Second / 5
	rotateEverything     = "rotation: {ca: second, serviceAccountKey: second, encryptionKey: second, overlap: 1h}\n"
	hostPod              = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tenant", "labels": {"app": "web"}}, "spec": {"terminationGracePeriodSeconds": 1,
		"containers": [{"name": "main", "image": "apistack.dev/test/busybox:local", "command": ["sh", "-c", "` + hostCalls + `"]}]}}`
	// hostCalls has a pod call itself through a Service, and print how each call went after the first that worked.
	hostCalls = `httpd -p 8080 -h /etc; call() { timeout 10 wget -qO /dev/null http://web/hosts; }; until call; do sleep 1; done; ` +
		`for i in $(seq 20000); do call && echo worked || echo failed; sleep 0.2; done`
)

func releaseImage() string { return os.Getenv("RELEASE_IMAGE") }

func init() {
	installFirst = func() error { return install(os.Getenv("RELEASE_CHART"), releaseImage()) }
}

// A handed is a stack that the release hands over.
type handed struct {
	stack

	spec string
	// change is added to the spec once the stack holds data.
	change string
	// held is set if the change keeps the stack out of the wave.
	held bool

	oldKubeconfig []byte
	traffic       *load
}

func TestHandover(t *testing.T) {
	namespace, shared := newStack(t).namespace, newDataStore(t, "managed: {}")
	in := func(name string) stack { return stack{namespace: namespace, name: name} }
	var (
		dedicated  = &handed{stack: in("dedicated"), spec: "replicas: 1\n", change: rotateEverything}
		ephemeral  = &handed{stack: in("ephemeral"), spec: "storage: {ephemeral: {}}\n"}
		tenant     = &handed{stack: in("shared"), spec: shared.storage(), change: rotateEverything}
		host       = &handed{stack: in("host"), spec: shared.storage() + "workloads: {mode: Host}\n"}
		nodes      = &handed{stack: in("nodes"), spec: shared.storage() + nodesSpec(namespace)}
		asleep     = &handed{stack: in("asleep"), spec: shared.storage() + sleepy}
		suspended  = &handed{stack: in("suspended"), spec: shared.storage(), change: "suspend: true\n", held: true}
		refused    = &handed{stack: in("refused"), spec: shared.storage(), change: "admission: {enable: [PodSecurty]}\n", held: true}
		rolledBack = &handed{stack: in("rolled-back"), spec: shared.storage(), change: crashingServer, held: true}

		rotating = []*handed{dedicated, tenant}
		awake    = []*handed{dedicated, ephemeral, tenant, host, nodes, suspended, refused, rolledBack}
		all      = append([]*handed{asleep}, awake...)
	)
	nodes.access = "inner" // Only a machine could resolve the name in the admin's.
	started := time.Now()
	step := func(what string) { t.Logf("%s: %s", time.Since(started).Round(time.Second), what) }

	step("the release makes the stacks")
	shared.admit(t, dedicated.stack)
	for _, m := range all {
		m.apply(t, m.spec)
	}
	for _, m := range all {
		m.awaitReady(t)
		m.reach(t)
		m.mustInside(t, "", "create", "secret", "generic", "precious", "--from-literal=owner="+m.name)
		m.oldKubeconfig = m.kubeconfig(t)
	}
	for _, m := range all {
		m.applyUnchecked(t, m.spec+m.change)
	}
	host.awaitDefaultAccount(t)
	host.mustInside(t, hostPod, "create", "-f", "-")
	host.mustInside(t, "", "expose", "pod", "tenant", "--name=web", "--port=80", "--target-port=8080")
	host.awaitSaid(t, "", "logs tenant", "worked")
	for _, m := range rotating {
		m.await(t, "the rotations to overlap", func(status v1alpha1.ApiServerStackStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && len(status.Rotations) > 0 &&
				!slices.ContainsFunc(status.Rotations, func(r v1alpha1.RotationStatus) bool { return r.Step != v1alpha1.RotationOverlapping })
		})
	}
	suspended.awaitReady(t)
	refused.awaitStalled(t, "InvalidSpec")
	rolledBack.awaitStalled(t, "RolledBack")
	asleep.awaitAsleep(t)
	awaitSteadyPods(t, namespace)

	// These have no turn: a tenant's own pod, and the lone member of the DataStore.
	bystanders := func() string {
		const containerIDs = "jsonpath={.items[*].status.containerStatuses[*].containerID}"
		return host.host(t).beside(t, "get", "pods", "-o", containerIDs) + " " +
			kubectl(t, "", "-n", operatorNamespace, "get", "pods", "-l", "app.kubernetes.io/component=etcd", "-o", containerIDs)
	}
	bystandersBefore := bystanders()
	if len(strings.Fields(bystandersBefore)) != 2 {
		t.Fatalf("the tenant's pod and the DataStore run %q, want a container each", bystandersBefore)
	}
	for _, m := range all {
		m.wantImage(t, releaseImage())
	}
	for _, m := range awake {
		admin := m.admin(t)
		caller := httpClient(t, admin)
		m.traffic = startLoadEvery(t, handoverLoadInterval, admin.Host, func() *http.Client { return caller })
	}

	step("helm upgrade")
	past := record(t, namespace)
	must(t, installChart("--set", "upgrades.maxConcurrent=1"))
	// Each has the time of one wait, in whatever order the operator takes them.
	for waiting := slices.DeleteFunc(slices.Clone(all), func(m *handed) bool { return m.held }); len(waiting) > 0; {
		harness.Eventually(t, "another stack to end its turn", func() error {
			i := slices.IndexFunc(waiting, func(m *handed) bool { return onNewImage(past.latest(m.name)) })
			if i < 0 {
				return fmt.Errorf("%d have not, such as %s: %+v", len(waiting), waiting[0].name, past.latest(waiting[0].name).Upgrade)
			}
			step(waiting[i].name + " has had its turn")
			waiting = slices.Delete(waiting, i, i+1)
			return nil
		})
	}
	asleep.awaitAsleep(t)
	refused.awaitStalled(t, "InvalidSpec")
	rolledBack.awaitStalled(t, "RolledBack")
	past.wantOrderlyWave(t)
	for _, m := range awake {
		m.traffic.wantNoFailures(t, "the wave, at "+m.name)
		if m.held {
			m.wantImage(t, releaseImage())
		}
	}

	step("the rotations end, and the stacks that were held back follow")
	for _, m := range rotating {
		must(t, m.asBefore(t))
		m.apply(t, m.spec+strings.Replace(m.change, "1h", "1s", 1))
	}
	for _, m := range all {
		if m.held {
			m.apply(t, m.spec)
		}
	}
	for _, m := range all {
		m.await(t, m.name+" to be ready on the new image, with no rotation", func(status v1alpha1.ApiServerStackStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && onNewImage(status) && len(status.Rotations) == 0
		})
	}
	asleep.awaitAsleep(t)
	awaitSteadyPods(t, namespace)

	step("the data")
	for _, m := range awake {
		m.wantConfigMaps(t, m.traffic.finish(t))
	}
	for _, m := range all {
		m.reach(t)
		wantText(t, m.mustInside(t, "", "get", "secret", "precious", "-o", "go-template={{base64decode .data.owner}}"), m.name)
		m.wantImage(t, os.Getenv("APISTACK_IMAGE"))
		if err := m.asBefore(t); slices.Contains(rotating, m) != apierrors.IsUnauthorized(err) || !slices.Contains(rotating, m) && err != nil {
			t.Errorf("the first certificate of %s got %v; only a rotation should end it, and every one should", m.name, err)
		}
	}
	calls := host.mustInside(t, "", "logs", "tenant")
	if t.Logf("a tenant's pod has called its Service %d times", strings.Count(calls, "worked")); strings.Contains(calls, "failed") {
		t.Errorf("%d more of those calls failed", strings.Count(calls, "failed"))
	}
	host.awaitSaid(t, "", "get service web -o jsonpath={.status.conditions[*].type}", "AddressNotRouted")
	if now := bystanders(); now != bystandersBefore {
		t.Errorf("the tenant's pod and the DataStore ran %s, and now run %s", bystandersBefore, now)
	}
}

func nodesSpec(namespace string) string {
	return `expose: {hostname: ` + namespace + `.example.com}
network: {podCIDRs: [10.244.0.0/16]}
kubeconfigs: [{secretName: inner, user: tester, groups: ["system:masters"]}]
workloads: {mode: Nodes}
`
}

func onNewImage(status v1alpha1.ApiServerStackStatus) bool {
	return status.Image == os.Getenv("APISTACK_IMAGE") && status.Upgrade == nil
}

// reach wakes a stack that sleeps, which on a busy machine takes longer than kubectl waits.
func (m *handed) reach(t *testing.T) {
	t.Helper()
	admin := m.admin(t)
	must(t, request(t.Context(), patientClient(t, admin, true), http.MethodGet, admin.Host+configMapsPath, ""))
}

// asBefore makes a request with the client certificate that the release issued first.
func (m *handed) asBefore(t *testing.T) error {
	t.Helper()
	old, err := clientcmd.RESTConfigFromKubeConfig(m.oldKubeconfig)
	must(t, err)
	caller := m.admin(t)
	caller.CertData, caller.KeyData = old.CertData, old.KeyData
	return listNamespaces(t, caller)
}

// wantImage checks the status and the pods. It leaves out etcd, since a lone member keeps its image.
func (m *handed) wantImage(t *testing.T, want string) {
	t.Helper()
	images := strings.Fields(m.beside(t, "get", "pods", "-l", "app.kubernetes.io/component!=etcd,app.kubernetes.io/instance="+m.name,
		"--field-selector=status.phase=Running", "-o", "jsonpath={.items[*].spec.containers[*].image}"))
	if got := sets.New(images...).Insert(m.get(t).Status.Image); !got.Equal(sets.New(want)) {
		t.Errorf("%s has the images %q, want %s", m.name, sets.List(got), want)
	}
}

// awaitSteadyPods waits until no pod is starting, failing or going.
func awaitSteadyPods(t *testing.T, namespace string) {
	t.Helper()
	harness.Eventually(t, "every pod to be ready", func() error {
		var pods corev1.PodList
		must(t, cluster.List(t.Context(), &pods, client.InNamespace(namespace)))
		for _, pod := range pods.Items {
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if !ready || pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is not", pod.Name)
			}
		}
		return nil
	})
}

// An upgradeRecord is every version of the stacks and pods of a namespace. Polling would miss a short overlap of two turns.
type upgradeRecord struct {
	// pods has the containers of those that were there at the start.
	pods map[types.UID]string

	mu       sync.Mutex
	versions []client.Object
}

func containersOf(pod *corev1.Pod) string {
	ids := []string{fmt.Sprint("deleted: ", pod.DeletionTimestamp != nil)}
	for _, container := range pod.Status.ContainerStatuses {
		ids = append(ids, container.ContainerID)
	}
	return strings.Join(ids, " ")
}

func record(t *testing.T, namespace string) *upgradeRecord {
	t.Helper()
	watcher, err := client.NewWithWatch(config.GetConfigOrDie(), client.Options{Scheme: cluster.Scheme()})
	must(t, err)
	var pods corev1.PodList
	must(t, cluster.List(t.Context(), &pods, client.InNamespace(namespace)))
	h := &upgradeRecord{pods: map[types.UID]string{}}
	for _, pod := range pods.Items {
		h.pods[pod.UID] = containersOf(&pod)
	}

	ctx, stop := context.WithCancel(t.Context())
	var watches sync.WaitGroup
	t.Cleanup(func() { stop(); watches.Wait() })
	for _, kind := range []client.ObjectList{&corev1.PodList{}, &v1alpha1.ApiServerStackList{}} {
		watches.Go(func() {
			// The upgrade of the CRD ends its watches, and they cannot be resumed. That is before the new operator starts.
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if h.waveHasBegun() {
					t.Errorf("the watch of %T ended during the wave, so the record has a gap", kind)
					return
				}
				if changes, err := watcher.Watch(ctx, kind, client.InNamespace(namespace)); err == nil {
					h.follow(changes)
				}
			}
		})
	}
	return h
}

func (h *upgradeRecord) follow(changes watch.Interface) {
	for change := range changes.ResultChan() {
		if version, ok := change.Object.(client.Object); ok {
			h.mu.Lock()
			h.versions = append(h.versions, version)
			h.mu.Unlock()
		}
	}
}

func (h *upgradeRecord) waveHasBegun() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.versions, func(version client.Object) bool {
		found, ok := version.(*v1alpha1.ApiServerStack)
		return ok && found.Status.Upgrade != nil
	})
}

func (h *upgradeRecord) latest(name string) v1alpha1.ApiServerStackStatus {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, version := range slices.Backward(h.versions) {
		if found, ok := version.(*v1alpha1.ApiServerStack); ok && found.Name == name {
			return found.Status
		}
	}
	return v1alpha1.ApiServerStackStatus{}
}

// wantOrderlyWave checks that turns did not overlap, and that no pod was disturbed before that of its stack.
func (h *upgradeRecord) wantOrderlyWave(t *testing.T) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	// The test cluster has one etcd, so the versions of both kinds are in one order.
	slices.SortStableFunc(h.versions, func(a, b client.Object) int {
		order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
		must(t, err)
		return order
	})
	current, begun, faults := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, version := range h.versions {
		switch found := version.(type) {
		case *v1alpha1.ApiServerStack:
			current.Delete(found.Name)
			if cmp.Or(found.Status.Upgrade, &v1alpha1.UpgradeStatus{}).Phase == v1alpha1.UpgradeInProgress {
				current.Insert(found.Name)
				begun.Insert(found.Name)
			}
			if current.Len() > 1 {
				faults.Insert(fmt.Sprintf("%q had their turns at once", sets.List(current)))
			}
			if found.Status.Image != releaseImage() && !begun.Has(found.Name) {
				faults.Insert(found.Name + " took the image without a turn")
			}
		case *corev1.Pod:
			if before, old := h.pods[found.UID]; old && containersOf(found) != before && !begun.Has(found.Labels["app.kubernetes.io/instance"]) {
				faults.Insert("pod " + found.Name + " was restarted or replaced before its stack's turn")
			}
		}
	}
	for _, fault := range sets.List(faults) {
		t.Error(fault)
	}
}
