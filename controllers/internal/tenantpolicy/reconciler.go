// Package tenantpolicy makes NetworkPolicies of those that a syncer hands in for its tenant. Policies only ever add to
// each other, so one that a syncer wrote itself could open the namespace. These allow no more than the stack's own.
package tenantpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=update

// A Reconciler takes the key of a syncer's ConfigMap. The policies that it makes are collected with that.
type Reconciler struct{ Client client.Client }

var wishes = client.MatchingLabels{translate.KindLabel: translate.PolicyKind}

// SetupWithManager runs it on changes to the ConfigMaps, and to any policy beside them.
func (r Reconciler) SetupWithManager(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).Named("tenantpolicy").
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, wish client.Object) []ctrl.Request {
			if wish.GetLabels()[translate.KindLabel] != translate.PolicyKind {
				return nil
			}
			return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(wish)}}
		})).
		Watches(&networkingv1.NetworkPolicy{}, handler.EnqueueRequestsFromMapFunc(r.wishesBeside)).
		Complete(r)
}

func (r Reconciler) wishesBeside(ctx context.Context, policy client.Object) (requests []ctrl.Request) {
	var list corev1.ConfigMapList
	_ = r.Client.List(ctx, &list, client.InNamespace(policy.GetNamespace()), wishes, client.UnsafeDisableDeepCopy) // A cache that has started does not fail.
	for i := range list.Items {
		if wish := &list.Items[i]; metav1.GetControllerOfNoCopy(policy) == nil || metav1.IsControlledBy(policy, wish) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(wish)})
		}
	}
	return requests
}

// Reconcile makes nothing in a namespace that lacks a stack's own policies.
func (r Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var all networkingv1.NetworkPolicyList
	stored, err := child.Get[corev1.ConfigMap](ctx, r.Client, req.Namespace, req.Name)
	if stored == nil || child.Terminating(stored) {
		return ctrl.Result{}, err
	}
	var wish translate.Policy
	if err := json.Unmarshal([]byte(stored.Data[translate.PolicyKey]), &wish); err != nil {
		return ctrl.Result{}, reconcile.TerminalError(fmt.Errorf("reading %s: %w", translate.PolicyKey, err))
	}
	if err := r.Client.List(ctx, &all, client.InNamespace(req.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	find := func(name string) *networkingv1.NetworkPolicy {
		if i := slices.IndexFunc(all.Items, func(p networkingv1.NetworkPolicy) bool { return p.Name == name }); i >= 0 {
			return &all.Items[i]
		}
		return nil
	}
	var cutShort bool
	for _, name := range workload.NarrowablePolicies {
		var spec *networkingv1.NetworkPolicySpec
		if ceiling := find(name); ceiling != nil {
			var cut bool
			spec, cut = narrow(ceiling, wish)
			cutShort = cutShort || cut
		}
		made := policyOf(stored, stored.Name+strings.TrimPrefix(name, workload.HostChildName))
		if cutShort {
			made.Annotations[translate.CutShortAnnotation] = "true"
		}
		if err := r.keep(ctx, find(made.Name), made, spec); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

// policyOf has the ConfigMap's marks, by which the syncer knows it.
func policyOf(wish *corev1.ConfigMap, name string) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{
		Namespace: wish.Namespace, Name: name, Annotations: translate.PolicyMarks(wish),
		Labels:          map[string]string{translate.KindLabel: translate.PolicyKind, workload.ManagedByLabel: workload.ManagedBy},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: wish.Name, UID: wish.UID, Controller: new(true)}},
	}}
}

var errNameTaken = errors.New("a NetworkPolicy of that name is not the tenant's")

// keep takes an old policy and a spec that may be nil.
func (r Reconciler) keep(ctx context.Context, old, made *networkingv1.NetworkPolicy, spec *networkingv1.NetworkPolicySpec) error {
	switch {
	case old != nil && old.Labels[translate.KindLabel] != translate.PolicyKind:
		return reconcile.TerminalError(fmt.Errorf("%s: %w", made.Name, errNameTaken))
	case spec == nil && old == nil:
		return nil
	case spec == nil:
		return client.IgnoreNotFound(r.Client.Delete(ctx, made))
	}
	if made.Spec = *spec.DeepCopy(); old == nil {
		return r.Client.Create(ctx, made)
	}
	if same := equality.Semantic.DeepEqual; same(old.Spec, made.Spec) && same(old.Annotations, made.Annotations) && same(old.OwnerReferences, made.OwnerReferences) {
		return nil
	}
	return r.Client.Update(ctx, made)
}
