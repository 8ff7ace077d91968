package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/test/harness"
)

var (
	soakSeed     = flag.Uint64("seed", 1, "decides the faults of TestSoak, and its clients' requests")
	soakDuration = flag.Duration("duration", 20*time.Minute, "how long TestSoak begins further faults")
	soakLosses   = flag.Float64("losses", 1.0/3, "the share of the changes during which TestSoak loses a node")
	soakOnly     = flag.String("faults", "", "a regular expression for the faults that TestSoak may choose")
)

// longestOutage is what the loss of a node or a process may cost a client.
const longestOutage = 15 * time.Second

// longestPause is that of writes in a move.
const longestPause = 2 * time.Minute

// A soak has a tenant on its own etcd and one on a DataStore. They change places as it goes.
type soak struct {
	*testing.T
	random  *rand.Rand
	store   dataStore
	tenants []*tenant
	specs   map[*tenant]*soakSpec
	// since is when the time began that has yet to be judged.
	since time.Time
}

type soakSpec struct {
	shared              bool
	rollouts, rotations int
}

func (s soakSpec) text(store dataStore) string {
	storage := "storage: {dedicated: {members: 3, size: 1Gi}}\n"
	if s.shared {
		storage = store.storage()
	}
	return fmt.Sprintf("replicas: 2\nserver: {eventTTL: %dm}\nrotation: {overlap: 10s, ca: r%[2]d, serviceAccountKey: r%[2]d, encryptionKey: r%[2]d}\n%s", 60+s.rollouts, s.rotations, storage)
}

// An allowance is what clients may meet.
type allowance struct{ failures, pauses bool }

func TestSoak(t *testing.T) {
	t.Logf("SEED=%d", *soakSeed)
	gateway := installOnWorkers(t)
	s := &soak{T: t, random: rand.New(rand.NewPCG(*soakSeed, 0)), store: newDataStore(t, "managed: {members: 3, size: 1Gi}"), specs: map[*tenant]*soakSpec{}}
	stacks := []stack{newStack(t), newStack(t)}
	for i := range stacks {
		stacks[i].name = []string{"first", "second"}[i]
		s.store.admit(t, stacks[i])
		stacks[i].apply(t, soakSpec{shared: i == 1}.text(s.store))
	}
	for i, each := range stacks {
		each.awaitReady(t)
		n := startTenant(t, each, gateway, *soakSeed, *soakDuration+30*time.Minute)
		s.tenants, s.specs[n] = append(s.tenants, n), &soakSpec{shared: i == 1}
	}
	// A worker that takes no pods, as under disk pressure, leaves a quorum on one node for good.
	if stacks[0].wantSpread(t, "etcd", len(workers)); t.Failed() {
		return
	}

	faults := map[string]func(){
		"drain": s.drain, "stop": func() { s.lose("stop", "start", allowance{}) }, "cut": func() { s.lose("cut", "reconnect", allowance{}) },
		"kill": s.kill, "rollout": s.rollOut, "rotation": s.rotate, "move": s.move,
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(faults)), func(name string) bool { return !regexp.MustCompile(*soakOnly).MatchString(name) })
	if len(names) == 0 {
		t.Fatalf("-faults matches none of %q", slices.Sorted(maps.Keys(faults)))
	}
	s.since = time.Now()
	// Every kind comes once before any comes again, and the first round is always finished.
	for round, end := 0, time.Now().Add(*soakDuration); round == 0 || time.Now().Before(end); round++ {
		for _, i := range s.random.Perm(len(names)) {
			if round == 0 || time.Now().Before(end) {
				faults[names[i]]()
			}
		}
	}
	for _, n := range s.tenants {
		n.check(t)
	}
}

func pick[T any](s *soak, choices []T) T { return choices[s.random.IntN(len(choices))] }

func (s *soak) wait(least, most time.Duration) {
	time.Sleep(least + time.Duration(s.random.Int64N(int64(most-least))))
}

// judge checks what clients have met since it was last called.
func (s *soak) judge(what string, allowed allowance) {
	s.Helper()
	since := s.since
	s.since = time.Now()
	for _, n := range s.tenants {
		toll := n.tollSince(since)
		lists := n.lists.Swap(0)
		s.Logf("%s %-42s %-6s %3.0fs: %4d requests, %3d failed, outage %4.1fs, pause %4.1fs, %d relists", since.Format(time.TimeOnly),
			what, n.name, s.since.Sub(since).Seconds(), toll.requests, len(toll.failures), toll.outage.Seconds(), toll.pause.Seconds(), lists)
		// A watch may have to start anew after a move, or on a server that has just restarted.
		if toll.requests == 0 || toll.outage > longestOutage || len(toll.failures) > 0 && !allowed.failures ||
			toll.paused > 0 && !allowed.pauses || toll.pause > longestPause || lists > 0 && allowed == (allowance{}) {
			s.Errorf("that is more than %s may cost", what)
			for i, op := range toll.failures {
				if i < 4 || i >= len(toll.failures)-4 {
					s.Logf("client %d, from %s to %s: %v", op.Client, op.Start.Format(time.StampMilli), op.End.Format(time.StampMilli), op.Err)
				}
			}
		}
	}
}

// settle waits until everything is whole again.
func (s *soak) settle() {
	s.Helper()
	kubectl(s.T, "", "wait", "--for=condition=Ready", "nodes", "--all", "--timeout="+harness.Timeout.String())
	s.awaitPods()
	s.store.awaitReason(s.T, "Ready")
	for _, n := range s.tenants {
		s.awaitRotated(n)
	}
	s.awaitPods()
	s.spreadOut()
}

// awaitRotated waits for each step of a rotation apart, since each is a rollout.
func (s *soak) awaitRotated(n *tenant) {
	s.Helper()
	var last v1alpha1.ApiServerStackStatus
	for !meta.IsStatusConditionTrue(last.Conditions, v1alpha1.ConditionReady) || len(last.Rotations) > 0 {
		last = n.await(s.T, "Ready, or the next step of a rotation", func(status v1alpha1.ApiServerStackStatus) bool {
			if stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled); stalled.Reason == v1alpha1.ReasonRolledBack {
				s.Fatalf("%s has blamed its revision: %s", n.name, stalled.Message)
			}
			return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) && len(status.Rotations) == 0 ||
				!equality.Semantic.DeepEqual(status.Rotations, last.Rotations)
		}).Status
	}
}

func (s *soak) awaitPods() {
	s.Helper()
	harness.Eventually(s.T, "every pod to be ready", func() error {
		var all corev1.PodList
		must(s.T, cluster.List(s.Context(), &all))
		for _, pod := range all.Items {
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && (!ready || pod.DeletionTimestamp != nil) {
				return fmt.Errorf("%s/%s is not", pod.Namespace, pod.Name)
			}
		}
		return nil
	})
}

// spreadOut checks what the next loss of a node relies on.
func (s *soak) spreadOut() {
	s.Helper()
	stack{namespace: operatorNamespace}.wantSpread(s.T, "gateway", 2)
	for _, n := range s.tenants {
		n.wantSpread(s.T, "apiserver", 2)
	}
}

func (s *soak) drain() {
	worker := pick(s, workers)
	drain(s.T, worker)
	kubectl(s.T, "", "uncordon", worker)
	s.settle()
	s.judge("drain "+worker, allowance{})
}

// lose takes a worker away, at times for longer than the cluster needs to notice.
func (s *soak) lose(fail, heal string, allowed allowance) {
	worker := pick(s, workers)
	allowed.failures = true
	fault(s.T, fail, worker)
	s.wait(25*time.Second, 70*time.Second)
	s.judge(fail+" "+worker, allowed)
	fault(s.T, heal, worker)
	// The cluster may not have noticed, and then takes a moment to learn that pods have ended.
	time.Sleep(10 * time.Second)
	s.settle()
	s.judge(heal+" "+worker, allowed)
}

func (s *soak) kill() {
	operator, n := stack{namespace: operatorNamespace}, pick(s, s.tenants)
	for _, component := range []string{"apiserver", "etcd", "gateway"} {
		pods := n.pods(s.T, component)
		if len(pods) == 0 {
			pods = operator.pods(s.T, component)
		}
		killPod(s.T, pick(s, pods))
		time.Sleep(longestOutage)
		s.settle()
		s.judge("kill a pod of "+component, allowance{failures: true})
	}
}

// killOperator also replaces the pods. The kubelet doubles its pause with each kill, and after a few it would keep every
// replica down for minutes.
func (s *soak) killOperator() {
	s.wait(2*time.Second, 20*time.Second)
	for _, pod := range (stack{namespace: operatorNamespace}).pods(s.T, "operator") {
		killPod(s.T, pod)
		must(s.T, cluster.Delete(s.Context(), &pod))
	}
}

// change edits a spec. While that takes effect, either the operator is killed or a node is lost.
func (s *soak) change(what string, allowed allowance, n *tenant, edit func(*soakSpec)) {
	edit(s.specs[n])
	n.apply(s.T, s.specs[n].text(s.store))
	if what += " " + n.name; s.random.Float64() >= *soakLosses {
		s.killOperator()
		s.settle()
		s.judge(what+", killing the operator", allowed)
		return
	}
	s.wait(5*time.Second, 25*time.Second)
	s.judge(what+", until a node is lost", allowed)
	s.lose("cut", "reconnect", allowed)
}

func (s *soak) rollOut() {
	s.change("roll out", allowance{}, pick(s, s.tenants), func(spec *soakSpec) { spec.rollouts++ })
}

func (s *soak) rotate() {
	s.change("rotate", allowance{}, pick(s, s.tenants), func(spec *soakSpec) { spec.rotations++ })
}

// move goes there and back, so that there is always a tenant of each kind for the other faults.
func (s *soak) move() {
	for _, n := range s.tenants {
		s.change("move", allowance{pauses: true}, n, func(spec *soakSpec) { spec.shared = !spec.shared })
	}
}

// killPod gives a pod's first container no time to end.
func killPod(t *testing.T, pod corev1.Pod) {
	t.Helper()
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	mustRun(t, harness.Command{Path: "bash", Env: []string{"ON_NODE=" + pod.Spec.NodeName},
		Args: []string{"-c", `source "$0cluster.sh"; on_node ctr --namespace=k8s.io tasks kill --signal=KILL "$1"`, scripts, id}})
}
