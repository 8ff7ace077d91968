package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"apistack.dev/apistack/test/harness"
	"apistack.dev/apistack/test/history"
)

const (
	soakClients, soakWatchers, soakRegisters = 3, 2, 4
	soakPause                                = 150 * time.Millisecond
	soakTimeout                              = 10 * time.Second
)

// A tenant is a stack with clients that never rest. Each has a connection of its own through the gateway, and none retries.
type tenant struct {
	stack
	gateway string
	history history.History
	// config follows the kubeconfig through rotations.
	config atomic.Pointer[rest.Config]
	// watched is the last revision that each watcher has seen, and lists counts how often they have started anew.
	watched [soakWatchers]atomic.Int64
	lists   atomic.Int32

	stopClients, stopWatchers func()
}

func startTenant(t *testing.T, s stack, gateway string, seed uint64, limit time.Duration) *tenant {
	t.Helper()
	n := &tenant{stack: s, gateway: gateway}
	n.config.Store(s.admin(t))
	for i := range soakRegisters {
		_, err := n.connect()().ConfigMaps("default").Create(t.Context(), soakObject(fmt.Sprint("register-", i), ""), metav1.CreateOptions{})
		must(t, err)
	}
	group := func(count int, each func(ctx context.Context, i int)) (stop func()) {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		var all sync.WaitGroup
		for i := range count {
			all.Go(func() { each(ctx, i) })
		}
		stop = func() { cancel(); all.Wait() }
		t.Cleanup(stop)
		return stop
	}
	group(1, func(ctx context.Context, _ int) { wait.UntilWithContext(ctx, n.rereadKubeconfig, time.Second) })
	n.stopWatchers = group(soakWatchers, n.watch)
	harness.Eventually(t, "the watchers to start", func() error {
		if !n.lists.CompareAndSwap(soakWatchers, 0) {
			return errors.New("they have not")
		}
		return nil
	})
	n.stopClients = group(soakClients, func(ctx context.Context, i int) { n.work(ctx, i, rand.New(rand.NewPCG(seed, uint64(i)))) })
	return n
}

func soakObject(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"soak": ""}}, Data: map[string]string{"value": value}}
}

func (n *tenant) rereadKubeconfig(ctx context.Context) {
	var secret corev1.Secret
	if cluster.Get(ctx, n.key(n.name+"-kubeconfig"), &secret) != nil {
		return // The next try comes long before the old one stops working.
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
	if old := n.config.Load(); err == nil && (!bytes.Equal(old.CAData, config.CAData) || !bytes.Equal(old.CertData, config.CertData)) {
		config.QPS = -1
		n.config.Store(config)
	}
}

// connect returns one client, which is made anew when the kubeconfig changes.
func (n *tenant) connect() func() corev1client.CoreV1Interface {
	var config *rest.Config
	var core corev1client.CoreV1Interface
	return func() corev1client.CoreV1Interface {
		if current := n.config.Load(); current != config {
			config, core = current, corev1client.NewForConfigOrDie(dialling(current, n.gateway))
		}
		return core
	}
}

func (n *tenant) work(ctx context.Context, id int, random *rand.Rand) {
	core := n.connect()
	for i := 0; ctx.Err() == nil; i++ {
		op := history.Operation{Client: id, Key: fmt.Sprint("register-", random.IntN(soakRegisters)), Write: random.IntN(2) == 0}
		if op.Write {
			op.Value = fmt.Sprintf("%d-%d", id, i)
		}
		// A register that is written once shows a loss however late it is read.
		if op.Write && random.IntN(10) == 0 {
			op.Key = "once-" + op.Value
		}
		n.history.Add(perform(context.WithoutCancel(ctx), core(), op))
		time.Sleep(soakPause)
	}
}

func perform(ctx context.Context, core corev1client.CoreV1Interface, op history.Operation) history.Operation {
	ctx, cancel := context.WithTimeout(ctx, soakTimeout)
	defer cancel()
	request := core.RESTClient().Get().Name(op.Key)
	if op.Write && strings.HasPrefix(op.Key, "once-") {
		request = core.RESTClient().Post().Body(soakObject(op.Key, op.Value))
	} else if op.Write {
		request = core.RESTClient().Put().Name(op.Key).Body(soakObject(op.Key, op.Value))
	}
	var answer corev1.ConfigMap
	op.Start = time.Now()
	op.Err = request.Namespace("default").Resource("configmaps").MaxRetries(0).Do(ctx).Into(&answer)
	op.End, op.Revision = time.Now(), revisionOf(answer.ResourceVersion)
	if !op.Write {
		op.Value = answer.Data["value"]
	}
	return op
}

func revisionOf(resourceVersion string) int64 {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64) // A request that failed has none.
	return revision
}

// watch resumes for as long as the server lets it, as an informer does.
func (n *tenant) watch(ctx context.Context, id int) {
	core := n.connect()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		listing, cancel := context.WithTimeout(ctx, soakTimeout)
		list, err := core().ConfigMaps("default").List(listing, metav1.ListOptions{LabelSelector: "soak", Limit: 1})
		if cancel(); err != nil {
			return
		}
		n.lists.Add(1)
		w := history.Watch{From: revisionOf(list.ResourceVersion)}
		n.watched[id].Store(w.From)
		for expired := false; !expired && ctx.Err() == nil; time.Sleep(soakPause) {
			expired = apierrors.IsResourceExpired(n.follow(ctx, core(), &n.watched[id], &w))
		}
		n.history.AddWatch(w)
	}, soakPause)
}

func (n *tenant) follow(ctx context.Context, core corev1client.CoreV1Interface, position *atomic.Int64, w *history.Watch) error {
	watcher, err := core.ConfigMaps("default").Watch(ctx, metav1.ListOptions{LabelSelector: "soak", ResourceVersion: fmt.Sprint(position.Load())})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*corev1.ConfigMap)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		position.Store(revisionOf(object.ResourceVersion))
		w.Events = append(w.Events, history.Event{Value: object.Data["value"], Revision: position.Load(), At: time.Now()})
	}
	return nil
}

// check stops the clients, reads everything once more, and judges the history.
func (n *tenant) check(t *testing.T) {
	t.Helper()
	n.stopClients()
	core, started := n.connect()(), time.Now()
	list, err := core.ConfigMaps("default").List(t.Context(), metav1.ListOptions{LabelSelector: "soak"})
	must(t, err)
	final, newest := map[string]string{}, int64(0)
	for _, object := range list.Items {
		final[object.Name] = object.Data["value"]
	}
	operations := n.history.Operations(time.Time{})
	for _, op := range operations {
		if _, listed := final[op.Key]; !listed {
			final[op.Key] = ""
		}
		if op.Write {
			newest = max(newest, op.Revision)
		}
	}
	for key, value := range final {
		n.history.Add(history.Operation{Key: key, Value: value, Start: started, End: time.Now()})
	}
	harness.Eventually(t, "the watchers to catch up", func() (err error) {
		for i := range n.watched {
			if at := n.watched[i].Load(); at < newest {
				err = fmt.Errorf("one is at %d of %d", at, newest)
			}
		}
		return err
	})
	n.stopWatchers()

	deliveries, lag, err := n.history.CheckWatches()
	t.Logf("%s: checked %d operations, and %d deliveries to watchers, at most %.1fs late", n.name, len(operations), deliveries, lag.Seconds())
	if err = errors.Join(err, n.history.CheckLinearizable()); err != nil || deliveries == 0 || lag > longestOutage {
		t.Errorf("%s: the history is at fault, or a watcher was kept waiting: %v", n.name, err)
	}

	// The stack is made to lose a write: the one before it comes back, behind the history's back.
	for _, value := range []string{"kept", "lost"} {
		n.history.Add(perform(t.Context(), core, history.Operation{Key: "register-0", Write: true, Value: value}))
	}
	must(t, perform(t.Context(), core, history.Operation{Key: "register-0", Write: true, Value: "kept"}).Err)
	n.history.Add(perform(t.Context(), core, history.Operation{Key: "register-0"}))
	err = n.history.CheckLinearizable()
	if t.Logf("%s, with a lost write planted: %v", n.name, err); err == nil || !strings.Contains(err.Error(), "register-0 is Illegal") {
		t.Error("the checker did not catch it")
	}
}

// A toll is what some time has cost a tenant's clients.
type toll struct {
	requests int
	// paused are writes that were told to come back over a pause, and failures all other requests that failed.
	paused   int
	pause    time.Duration
	failures []history.Operation
	// outage is the longest that any client went without an answer to its reads or to its writes, or kept meeting failures.
	// To be told of a pause is an answer, so a move's own pause is not put down to a node that is lost during it.
	outage time.Duration
}

func (n *tenant) tollSince(since time.Time) (toll toll) {
	type series struct {
		client int
		write  bool
	}
	var pausedSince time.Time
	failingSince := map[series]time.Time{}
	for _, op := range n.history.Operations(since) {
		toll.requests++
		_, told := apierrors.SuggestsClientDelay(op.Err)
		switch kind := (series{op.Client, op.Write}); {
		case op.Write && told && apierrors.IsTooManyRequests(op.Err):
			pausedSince = cmp.Or(pausedSince, op.Start)
			toll.paused, toll.pause = toll.paused+1, op.End.Sub(pausedSince)
			fallthrough
		case op.Err == nil:
			toll.outage = max(toll.outage, op.End.Sub(cmp.Or(failingSince[kind], op.Start)))
			delete(failingSince, kind)
		default:
			toll.failures = append(toll.failures, op)
			failingSince[kind] = cmp.Or(failingSince[kind], op.Start)
			toll.outage = max(toll.outage, op.End.Sub(toll.failures[0].Start))
		}
	}
	return toll
}
