// Package hostview tells each syncer what its tenant may know of the management cluster. A syncer has no right to read
// nodes or classes, so the operator keeps a view of them in the workload namespace. It also keeps the one
// NetworkPolicy there that depends on the nodes.
package hostview

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	networkingv1ac "k8s.io/client-go/applyconfigurations/networking/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/hostnetwork"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses,verbs=list;watch
// +kubebuilder:rbac:groups=node.k8s.io,resources=runtimeclasses,verbs=list;watch

// gathering lets a burst of changes to the host cost each stack one write.
const gathering = 2 * time.Second

// Terms are what a stack's view depends on besides the host.
type Terms struct {
	Children child.Set
	Render   workload.Stack
	Spec     v1alpha1.HostWorkloads
	Imports  []translate.Import
	// RuntimeClasses are those that the installation permits.
	RuntimeClasses []string
}

// A Publisher keeps views current between the reconciles of their stacks, each of which would cost many requests. The zero
// value has no stacks.
type Publisher struct {
	mu sync.Mutex
	// terms are by workload namespace.
	terms map[string]Terms
}

// Publish writes a stack's view, and goes on doing so until Forget.
func (p *Publisher) Publish(ctx context.Context, terms Terms) error {
	p.mu.Lock()
	if p.terms == nil {
		p.terms = map[string]Terms{}
	}
	p.terms[terms.Render.WorkloadNamespace()] = terms
	p.mu.Unlock()
	return write(ctx, terms)
}

// Forget is for a stack that no longer has a syncer.
func (p *Publisher) Forget(workloadNamespace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.terms, workloadNamespace)
}

// Reconcile takes the name of a workload namespace. If it races with Publish, the loser's write brings about another pass.
func (p *Publisher) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	p.mu.Lock()
	terms, known := p.terms[req.Name]
	p.mu.Unlock()
	if !known {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, write(ctx, terms)
}

func write(ctx context.Context, terms Terms) error {
	var h host
	cache, shared := terms.Children.Client, client.UnsafeDisableDeepCopy
	err := cache.List(ctx, &h.ranges, shared)
	if meta.IsNoMatchError(err) {
		err = nil // The host is older than 1.33.
	}
	if err = errors.Join(err, cache.List(ctx, &h.nodes, shared), cache.List(ctx, &h.storage, shared), cache.List(ctx, &h.runtimes, shared)); err != nil {
		return fmt.Errorf("reading the cluster's nodes and classes: %w", err)
	}
	view := viewOf(&h, terms)
	encoded, encodeErr := view.Encode()
	stored, err := child.Get[corev1.ConfigMap](ctx, cache, terms.Render.WorkloadNamespace(), translate.ViewName)
	if err = errors.Join(encodeErr, err); err != nil {
		return err
	}
	_, err = child.Apply(ctx, terms.Children, terms.Render.HostView(encoded), stored, corev1ac.ExtractConfigMap)
	return errors.Join(err, openNodePorts(ctx, terms, view))
}

// openNodePorts goes by the ports that the host has given to the copies, and not by what a syncer says.
func openNodePorts(ctx context.Context, terms Terms, view translate.View) error {
	var copies corev1.ServiceList
	cache, namespace := terms.Children.Client, terms.Render.WorkloadNamespace()
	stored, err := child.Get[networkingv1.NetworkPolicy](ctx, cache, namespace, workload.NodePortsPolicy)
	if err = errors.Join(err, cache.List(ctx, &copies, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	var addresses []netip.Addr
	for i := range view.Nodes {
		for _, address := range view.Nodes[i].Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && len(copies.Items) > 0 {
				addresses = append(addresses, ip)
			}
		}
	}
	if wanted := terms.Render.HostNodePorts(hostnetwork.Cover(addresses), copies.Items); wanted != nil {
		_, err = child.Apply(ctx, terms.Children, wanted, stored, networkingv1ac.ExtractNetworkPolicy)
	} else if stored != nil {
		err = terms.Children.Remove(ctx, stored)
	}
	return err
}

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// SetupWithManager runs the publisher on changes to the host, and in a workload namespace.
func (p *Publisher) SetupWithManager(manager ctrl.Manager) error {
	all := func(q queue) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for namespace := range p.terms {
			q.AddAfter(ctrl.Request{NamespacedName: client.ObjectKey{Name: namespace}}, gathering)
		}
	}
	changed := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { all(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { all(q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if !isHeartbeat(e) {
				all(q)
			}
		},
	}
	itsNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, changed client.Object) []ctrl.Request {
		if changed.GetLabels()[translate.KindLabel] == translate.PolicyKind {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: changed.GetNamespace()}}}
	})
	b := ctrl.NewControllerManagedBy(manager).Named("hostview").
		Watches(&corev1.Node{}, changed).Watches(&storagev1.StorageClass{}, changed).Watches(&nodev1.RuntimeClass{}, changed).
		Watches(&corev1.ConfigMap{}, itsNamespace).Watches(&corev1.Service{}, itsNamespace).Watches(&networkingv1.NetworkPolicy{}, itsNamespace)
	if _, err := manager.GetClient().IsObjectNamespaced(&networkingv1.ServiceCIDR{}); !meta.IsNoMatchError(err) {
		b = b.Watches(&networkingv1.ServiceCIDR{}, changed)
	}
	return b.Complete(p)
}

// isHeartbeat counts on the cache to have dropped what a kubelet reports again and again.
func isHeartbeat(e event.UpdateEvent) bool {
	old, wasNode := e.ObjectOld.(*corev1.Node)
	node, isNode := e.ObjectNew.(*corev1.Node)
	same := equality.Semantic.DeepEqual
	return wasNode && isNode && same(old.Labels, node.Labels) && same(old.Spec, node.Spec) && same(old.Status, node.Status)
}
