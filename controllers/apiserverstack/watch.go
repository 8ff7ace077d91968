package apiserverstack

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/desired"
	"apistack.dev/apistack/controllers/internal/drain"
	"apistack.dev/apistack/controllers/internal/hostnetwork"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/stackmetrics"
	"apistack.dev/apistack/controllers/internal/tenantpolicy"
	"apistack.dev/apistack/internal/render/workload"
)

const (
	// workers is enough that stacks which are slow to answer do not hold up the rest.
	workers = 8
	// reconcileTimeout frees a worker from a request that hangs.
	reconcileTimeout = 2 * time.Minute

	// secretIndex finds the stacks that depend on a Secret which does not say so itself.
	secretIndex = "secrets"
	// storeIndex finds those that use a DataStore, or want to.
	storeIndex = "dataStores"
)

func secretsOf(object client.Object) []string {
	stack, ok := object.(*v1alpha1.ApiServerStack)
	if !ok {
		return nil
	}
	return desired.SecretNames(stack)
}

func storesOf(object client.Object) []string {
	stack, ok := object.(*v1alpha1.ApiServerStack)
	if !ok {
		return nil
	}
	return []string{stack.Status.Storage.DataStore, desired.ControlsOf(stack).DataStore}
}

// SetupWithManager runs the reconciler on changes to a stack's spec, its children, and what it names.
func (r *Reconciler) SetupWithManager(ctx context.Context, manager ctrl.Manager) (err error) {
	if r.network, err = hostnetwork.NewSurvey(ctx, manager); err != nil {
		return err
	}
	indexer := manager.GetFieldIndexer()
	if err := errors.Join(
		indexer.IndexField(ctx, &v1alpha1.ApiServerStack{}, secretIndex, secretsOf),
		indexer.IndexField(ctx, &v1alpha1.ApiServerStack{}, storeIndex, storesOf),
	); err != nil {
		return fmt.Errorf("indexing stacks: %w", err)
	}
	if err := stackmetrics.Register(r.Client); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}

	if !r.Confined {
		drains := &drain.Reconciler{Client: r.Client, Live: r.Live, Clock: r.Clock, Grace: r.DrainGrace}
		policies := tenantpolicy.Reconciler{Client: r.Client}
		if err := errors.Join(r.fleet.views.SetupWithManager(manager), policies.SetupWithManager(manager), drains.SetupWithManager(manager)); err != nil {
			return fmt.Errorf("setting up mode Host: %w", err)
		}
	}

	owner := handler.EnqueueRequestsFromMapFunc(child.OwnerOf(v1alpha1.ApiServerStackKind))
	b := ctrl.NewControllerManagedBy(manager).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, ReconciliationTimeout: reconcileTimeout, RateLimiter: outcome.Backoff()}).
		For(&v1alpha1.ApiServerStack{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(sleeperOfRequest)).
		Watches(&discoveryv1.EndpointSlice{}, handler.EnqueueRequestsFromMapFunc(r.sleepersOfSlice)).
		WatchesRawSource(source.Func(r.fleet.notify)).
		WatchesMetadata(&corev1.Secret{}, owner).
		WatchesMetadata(&corev1.Secret{}, r.usersBy(secretIndex)).
		Watches(&v1alpha1.DataStore{}, r.usersBy(storeIndex), builder.WithPredicates(predicate.Funcs{UpdateFunc: storeChanged})).
		Watches(&v1alpha1.StackBackup{}, handler.EnqueueRequestsFromMapFunc(stackOfBackup))
	for _, kind := range child.Kinds() {
		b = b.Watches(kind, owner)
	}
	for _, kind := range r.network.Kinds {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.allStacks), builder.WithPredicates(hostnetwork.Changed))
	}
	return b.Complete(r)
}

func (r *Reconciler) allStacks(ctx context.Context, cause client.Object) []ctrl.Request {
	return r.stacksWith(ctx, cause)
}

// stacksWith lists stacks as requests, because of a change to some object.
func (r *Reconciler) stacksWith(ctx context.Context, cause client.Object, options ...client.ListOption) (requests []ctrl.Request) {
	var stacks v1alpha1.ApiServerStackList
	if err := r.Client.List(ctx, &stacks, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Cannot find the stacks that depend on an object", "object", client.ObjectKeyFromObject(cause))
	}
	for i := range stacks.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&stacks.Items[i])})
	}
	return requests
}

// usersBy queues the stacks that an index lists under an object's name.
func (r *Reconciler) usersBy(index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, used client.Object) []ctrl.Request {
		return r.stacksWith(ctx, used, client.InNamespace(used.GetNamespace()), client.MatchingFields{index: used.GetName()})
	})
}

// storeChanged passes over sizes, or each stack's growth would wake all the others.
func storeChanged(e event.UpdateEvent) bool {
	old, wasStore := e.ObjectOld.(*v1alpha1.DataStore)
	current, isStore := e.ObjectNew.(*v1alpha1.DataStore)
	return wasStore && isStore && (old.Generation != current.Generation || !equality.Semantic.DeepEqual(old.Status.Conditions, current.Status.Conditions))
}

func stackOfBackup(_ context.Context, object client.Object) []ctrl.Request {
	backup, ok := object.(*v1alpha1.StackBackup)
	if !ok {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: backup.Namespace, Name: backup.Spec.StackName}}}
}

// sleepersOfSlice are the stacks whose redirection may depend on a slice: all if it is the gateway's, else its own.
func (r *Reconciler) sleepersOfSlice(ctx context.Context, slice client.Object) (requests []ctrl.Request) {
	service, namespace := slice.GetLabels()[discoveryv1.LabelServiceName], slice.GetNamespace()
	if namespace == r.Namespace && service == r.Gateway.Service {
		namespace = metav1.NamespaceAll
	}
	var stacks v1alpha1.ApiServerStackList
	if err := r.Client.List(ctx, &stacks, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot find the stacks that depend on an EndpointSlice", "slice", client.ObjectKeyFromObject(slice))
	}
	for i := range stacks.Items {
		stack := &stacks.Items[i]
		if stack.Status.Gateway.WakePort != 0 && (namespace == metav1.NamespaceAll || workload.For(stack).Name(workload.APIServer) == service) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(stack)})
		}
	}
	return requests
}

func sleeperOfRequest(_ context.Context, request client.Object) []ctrl.Request {
	if stack, ok := workload.Sleeper(request); ok {
		return []ctrl.Request{{NamespacedName: stack}}
	}
	return nil
}
