//go:build linux

package reconcile

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/render/workload"
)

// The lost node has one of the old servers, and is given one of the new.
func TestMoveGoesOnWithoutALostNode(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ from, to string }{"to a DataStore": {onOwnEtcd, onDataStore}, "from one": {onDataStore, onOwnEtcd}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.addDataStore()
			w.startStack(tc.from, `replicas: 2`)
			w.store("demo")
			old, standby := w.server("demo"), ""
			stale, prefix := w.asServer(old)
			w.faults["apiserver"] = func(pod *corev1.Pod) fault {
				if standby == "" && pod.Status.Phase == corev1.PodPending {
					standby = pod.Name
				}
				if pod.Name == old.Name || pod.Name == standby {
					return cutOff
				}
				return ""
			}
			waitsFor := func(what string) {
				t.Helper()
				if message := w.await("demo", "Moving"); !strings.Contains(message, what) {
					t.Fatalf("the move is at %q, not %q", message, what)
				}
			}
			w.apply("demo", tc.to, `replicas: 2`)
			waitsFor("starting servers")
			w.advance(5 * time.Second)
			waitsFor("to drain")
			_, err := stale.Get(t.Context(), prefix+"/configmaps/default/kept")
			w.check(err)

			// That is ten seconds after its shutdown delay. The deadline is by the real clock.
			deadline := find[*corev1.Pod](w, client.ObjectKeyFromObject(old)).DeletionTimestamp
			w.advance(max(0, deadline.Sub(w.clock.Now())-75*time.Second))
			w.until("writes to go on", func(bool) bool { return !strings.Contains(string(w.keys().Data["stack.json"]), `"move"`) })
			if _, err := stale.Get(t.Context(), prefix+"/configmaps/default/kept"); !errors.Is(err, rpctypes.ErrPermissionDenied) {
				t.Errorf("the lost server's read of the source ends with %v", err)
			}
			clear(w.faults)
			w.await("demo", "Ready")
			w.expectStored("demo")
		})
	}
}

func TestLostNodeIsNotTheFaultOfARevision(t *testing.T) {
	t.Parallel()
	for _, f := range []fault{hangs, unpullable} {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.startStack()
			w.apply("demo", faulty(f))
			w.settle()
			late := where(w, func(pod *corev1.Pod) bool { return pod.Namespace == w.namespace && !ready(pod) })[0]
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: late.Spec.NodeName}}
			w.check(w.admin.Create(t.Context(), node))
			t.Cleanup(func() { w.check(w.admin.Delete(context.Background(), node)) })
			report := func(status corev1.ConditionStatus) {
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(w.clock.Now())}}
				w.check(w.admin.Status().Update(t.Context(), node))
			}
			report(corev1.ConditionUnknown)
			w.advance(2 * rolloutTimeout)
			w.await("demo", "Progressing")
			report(corev1.ConditionTrue)
			w.advance(rolloutTimeout)
			w.await("demo", "Progressing")
			w.advance(time.Minute)
			w.await("demo", "RolledBack")
		})
	}
}

func TestLosingALeaseIsBlamedOnceTheAPIServerIsSteady(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startStack()
	before := w.stack("demo").Status.Revision
	w.applied("Ready", otherFlags)
	w.faults["controllers"] = func(pod *corev1.Pod) fault {
		if pod.Annotations[workload.RevisionAnnotation] == before {
			return ""
		}
		return losesLease
	}
	w.await("demo", "Progressing")
	w.advance(rolloutTimeout + time.Second)
	w.await("demo", "RolledBack")
}
