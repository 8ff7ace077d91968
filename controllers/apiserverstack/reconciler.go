// Package apiserverstack reconciles ApiServerStacks. It observes a stack, has each subject under controllers/internal take
// its next step, and reports in status. docs/architecture.md has the picture.
package apiserverstack

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/backups"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/content"
	"apistack.dev/apistack/controllers/internal/credentials"
	"apistack.dev/apistack/controllers/internal/expose"
	"apistack.dev/apistack/controllers/internal/hostnetwork"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/rollout"
	"apistack.dev/apistack/controllers/internal/scope"
	"apistack.dev/apistack/controllers/internal/sleep"
	"apistack.dev/apistack/controllers/internal/storage"
	"apistack.dev/apistack/controllers/internal/workloads"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:rbac:groups=apistack.dev,resources=apiserverstacks,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=apistack.dev,resources=apiserverstacks/status,verbs=patch
// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=secrets;persistentvolumeclaims;services;configmaps,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// A Gateway describes apistack's own. The zero value stands for none.
type Gateway struct {
	// Service is in the operator's namespace.
	Service string
	// Domain, if set, gives every stack a hostname. Port is the one that clients dial.
	Domain string
	Port   int32
}

// NetworkPolicies says whether each stack gets one.
type NetworkPolicies struct {
	Enabled bool
	// Clients selects the namespaces that may call any stack, besides its own and the operator's. It may be nil.
	Clients *metav1.LabelSelector
}

// Reconciler keeps every ApiServerStack's children in line with its spec.
type Reconciler struct {
	// Client reads from the cache, which holds only objects that carry our label.
	Client client.Client
	// Live reads from the API server. Stacks and Secrets come from it, because a stale read of either would undo
	// a step or issue a key twice.
	Live      client.Reader
	Events    events.EventRecorder
	Clock     clock.PassiveClock
	Preflight *Preflight
	// Namespace is the operator's own.
	Namespace string
	// Confined is set if the operator lacks the rights for mode Host.
	Confined bool
	Gateway  Gateway
	Platform workload.Platform

	NetworkPolicies NetworkPolicies

	// Image is what stacks run. At most MaxUpgrades take a new one at a time.
	Image       workload.Image
	MaxUpgrades int
	// RolloutTimeout is how long a pod may take to become ready before it counts as failed.
	RolloutTimeout time.Duration
	// DrainGrace is how long the disruption budgets of mode Host may hold up a drain.
	DrainGrace time.Duration

	fleet   fleet
	network hostnetwork.Survey
}

// Reconcile takes every step that is possible for a stack now. Each is safe to repeat.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.fleet.load(ctx, r.operator()); err != nil {
		return ctrl.Result{}, err
	}
	stack, err := child.Get[v1alpha1.ApiServerStack](ctx, r.Live, req.Namespace, req.Name)
	if err != nil {
		return ctrl.Result{}, err
	} else if stack == nil {
		r.fleet.forget(req.NamespacedName)
		return ctrl.Result{}, sleep.DropRequest(ctx, r.operator(), req.NamespacedName)
	}
	s, err := r.observe(ctx, stack)
	if err != nil {
		return ctrl.Result{}, err
	}
	if child.Terminating(stack) {
		return r.finalize(ctx, stack, s)
	}
	if err := child.EditFinalizers(ctx, r.Client, stack, finalizer, controllerutil.AddFinalizer); err != nil {
		return outcome.RetryConflict(err)
	}
	return r.report(ctx, stack, s, s.reconcile(ctx))
}

func (r *Reconciler) operator() scope.Operator {
	return scope.Operator{
		Client: r.Client, Live: r.Live, Events: r.Events, Namespace: r.Namespace,
		Image: r.Image, Platform: r.Platform, RolloutTimeout: r.RolloutTimeout, Gateway: scope.Gateway(r.Gateway),
	}
}

// observe reads a stack's children, and gives each subject what it shares with those of other stacks.
func (r *Reconciler) observe(ctx context.Context, stack *v1alpha1.ApiServerStack) (*subjects, error) {
	operator := r.operator()
	var err error
	if operator.Platform.Ranges, err = r.network.Ranges(ctx, r.Platform.Ranges); err != nil {
		return nil, err
	}
	s, err := scope.Observe(ctx, operator, stack, r.Clock.Now())
	if err != nil {
		return nil, err
	}
	f, data := &r.fleet, &storage.Subject{Scope: s}
	return &subjects{
		Scope:       s,
		spec:        r.Preflight.reconciler.For(stack, r.Confined, r.Platform, s.Now),
		rollout:     &rollout.Subject{Scope: s, Wave: &f.wave, MaxUpgrades: r.MaxUpgrades},
		storage:     data,
		credentials: &credentials.Subject{Scope: s, Rewrites: &f.rewrites, ClaimingCA: &f.claimingCA},
		expose:      &expose.Subject{Scope: s, Hostnames: &f.hostnames, NetworkPolicies: expose.NetworkPolicies(r.NetworkPolicies)},
		sleep:       &sleep.Subject{Scope: s, Ports: &f.wakePorts},
		workloads:   &workloads.Subject{Scope: s, Addons: &f.addons, Views: &f.views, Confined: r.Confined},
		content:     &content.Subject{Scope: s, Builds: &f.builds, Applier: &f.bootstrap},
		backups:     &backups.Subject{Scope: s, Checkpoint: data.Checkpoint},
		fleet:       f,
	}, nil
}
