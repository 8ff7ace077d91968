// Package drain bounds how long tenants' disruption budgets hold up a drain of the management cluster. It is the operator's
// task, since a tenant can bring down its own API, and with that its syncer.
package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// recheck finds the pods that have come to a cordoned node, as those of a stack that tolerates it can.
const recheck = time.Minute

// drainTaints are set before a node is emptied: by a cordon, the cluster autoscaler and Karpenter.
var drainTaints = []string{corev1.TaintNodeUnschedulable, "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}

// A Reconciler labels the tenants' pods on nodes whose drain is overdue. No copy of a budget selects those.
type Reconciler struct {
	// Client has the nodes in its cache. Pods come from Live.
	Client client.Client
	Live   client.Reader
	Clock  clock.PassiveClock
	// Grace is how long budgets hold.
	Grace time.Duration

	// since is when each drain was first seen, for a node whose taint does not say.
	since map[string]time.Time
}

// SetupWithManager runs it at the start, and whenever a node's taints change.
func (r *Reconciler) SetupWithManager(manager ctrl.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: "nodes"}}}
	})
	return ctrl.NewControllerManagedBy(manager).Named("drain").Watches(&corev1.Node{}, all, builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return e.IsInInitialList },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			old, wasNode := e.ObjectOld.(*corev1.Node)
			node, isNode := e.ObjectNew.(*corev1.Node)
			return wasNode && isNode && !equality.Semantic.DeepEqual(drainTaint(old), drainTaint(node))
		},
	})).Complete(r)
}

func drainTaint(node *corev1.Node) *corev1.Taint {
	if i := slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(drainTaints, taint.Key) }); i >= 0 {
		return &node.Spec.Taints[i]
	}
	return nil
}

// Reconcile takes all nodes at once.
func (r *Reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (result ctrl.Result, _ error) {
	var nodes corev1.NodeList
	if err := r.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return result, err
	}
	now, since, overdue := r.Clock.Now(), map[string]time.Time{}, sets.New[string]()
	for i := range nodes.Items {
		name, taint := nodes.Items[i].Name, drainTaint(&nodes.Items[i])
		if taint == nil {
			continue
		}
		if since[name] = r.since[name]; taint.TimeAdded != nil {
			since[name] = taint.TimeAdded.Time
		} else if since[name].IsZero() {
			since[name] = now
		}
		wait := since[name].Add(r.Grace).Sub(now)
		if wait <= 0 {
			overdue.Insert(name)
			wait = recheck
		}
		if result.RequeueAfter == 0 || wait < result.RequeueAfter {
			result.RequeueAfter = wait
		}
	}
	r.since = since
	if err := r.label(ctx, overdue); err != nil {
		return ctrl.Result{}, fmt.Errorf("taking tenants' pods out of their disruption budgets: %w", err)
	}
	return result, nil
}

// label has just the pods on some nodes carry the label.
func (r *Reconciler) label(ctx context.Context, overdue sets.Set[string]) error {
	var labelled corev1.PodList
	copies := client.MatchingLabels(translate.PodsIn(metav1.NamespaceAll))
	set := func(pod *corev1.Pod, value string) error {
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, translate.OverdueLabel, value)
		return client.IgnoreNotFound(r.Client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)))
	}
	err := r.Live.List(ctx, &labelled, copies, client.HasLabels{translate.OverdueLabel})
	for i := range labelled.Items {
		if pod := &labelled.Items[i]; !overdue.Has(pod.Spec.NodeName) {
			err = errors.Join(err, set(pod, "null"))
		}
	}
	for node := range overdue {
		var pods corev1.PodList
		err = errors.Join(err, r.Live.List(ctx, &pods, copies, client.MatchingFields{"spec.nodeName": node}))
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.Labels[translate.OverdueLabel] == "" {
				err = errors.Join(err, set(pod, `"true"`))
			}
		}
	}
	return err
}
