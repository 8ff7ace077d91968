// Package workloads keeps what a stack's pods need: a namespace in the management cluster for mode Host, and add-ons
// inside the stack for mode Nodes.
package workloads

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	networkingv1ac "k8s.io/client-go/applyconfigurations/networking/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/background"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/hostview"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/scope"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=create;patch;delete
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups="",resources=resourcequotas;limitranges,verbs=get;create;patch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods;services;configmaps;secrets,verbs=deletecollection

// The operator can give a syncer only the rights that it has itself.
// +kubebuilder:rbac:groups="",resources=pods;services;configmaps;secrets;persistentvolumeclaims,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/log;pods/exec;pods/attach;pods/portforward,verbs=get;create
// +kubebuilder:rbac:groups="",resources=pods/status;pods/resize;pods/ephemeralcontainers,verbs=patch
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=update;deletecollection
// +kubebuilder:rbac:groups=metrics.k8s.io,resources=pods,verbs=list
// +kubebuilder:rbac:groups="",resources=events,verbs=list;watch;create;patch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=update;deletecollection
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=update;deletecollection
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update

// A Subject is the workloads of one stack, during one reconcile.
type Subject struct {
	*scope.Scope
	Addons *background.Applier
	Views  *hostview.Publisher
	// Confined is set if the operator lacks the rights for mode Host.
	Confined bool
}

// EnsureHost prepares the workload namespace. Nothing there is watched: the next reconcile puts back what has been changed.
func (s *Subject) EnsureHost(ctx context.Context) error {
	if s.Target.Config.Host == nil {
		return s.leaveHost(ctx)
	}
	if !s.Settings().Hosted() {
		return nil // A migrated record may have lost the limits, which stay as they are.
	}
	// The Service comes first and goes last: it says that there may be a namespace.
	if err := child.EnsurePatched(ctx, s.Children, s.Render.SyncerService(), corev1ac.ExtractService); err != nil {
		return err
	}
	revision := s.Target
	if good := s.LastGood(); good != nil && good.Config.Host != nil && revision.Config.Host.Ingresses == nil {
		revision = good // Ingresses stay for as long as a rollback could need them.
	}
	spec := workload.HostSpec(s.Target, s.Settings())
	spec.Ingresses = revision.Config.Host.Ingresses
	imported, imports, err := s.findImports(ctx, spec)
	if err != nil {
		return err
	}
	unwanted := sets.New(workload.NarrowablePolicies...).Delete(workload.NodePortsPolicy)
	for _, manifest := range s.Render.HostChildren(spec, s.Settings().AllowedEgress, imported) {
		if err := s.ensure(ctx, manifest); err != nil {
			return err
		}
		unwanted.Delete(*manifest.GetName())
		s.Status.WorkloadNamespace = s.Render.WorkloadNamespace()
	}
	err = s.Views.Publish(ctx, hostview.Terms{Children: s.Children, Render: s.Render, Spec: spec, Imports: imports, RuntimeClasses: s.Platform.RuntimeClasses})
	return errors.Join(err, s.dropPolicies(ctx, sets.List(unwanted)), s.dropIngresses(ctx, spec), s.ensureExports(ctx, spec))
}

func (s *Subject) dropPolicies(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		policy, failure := child.Get[networkingv1.NetworkPolicy](ctx, s.Client, s.Render.WorkloadNamespace(), name)
		if policy != nil {
			failure = s.Children.Remove(ctx, policy)
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (s *Subject) ensure(ctx context.Context, manifest workload.Manifest) error {
	namespace := ptr.Deref(manifest.GetNamespace(), "")
	switch want := manifest.(type) {
	case *corev1ac.NamespaceApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, corev1ac.ExtractNamespace)
	case *corev1ac.ResourceQuotaApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, corev1ac.ExtractResourceQuota)
	case *corev1ac.LimitRangeApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, corev1ac.ExtractLimitRange)
	case *networkingv1ac.NetworkPolicyApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, networkingv1ac.ExtractNetworkPolicy)
	case *corev1ac.ServiceAccountApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, corev1ac.ExtractServiceAccount)
	case *rbacv1ac.RoleApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, rbacv1ac.ExtractRole)
	case *rbacv1ac.RoleBindingApplyConfiguration:
		return child.EnsureLive(ctx, s.Children, namespace, want, rbacv1ac.ExtractRoleBinding)
	default:
		return fmt.Errorf("a workload namespace cannot have a %s", *manifest.GetKind())
	}
}

// dropIngresses removes the copies that a syncer no longer looks after.
func (s *Subject) dropIngresses(ctx context.Context, spec v1alpha1.HostWorkloads) error {
	if spec.Ingresses != nil {
		return nil
	}
	var left networkingv1.IngressList
	namespace, copies := client.InNamespace(s.Render.WorkloadNamespace()), client.HasLabels{translate.KindLabel}
	if err := s.Live.List(ctx, &left, namespace, copies, client.Limit(1)); err != nil || len(left.Items) == 0 {
		return err
	}
	return s.Client.DeleteAllOf(ctx, &networkingv1.Ingress{}, namespace, copies)
}

// leaveHost clears up after a change of mode, once there is no way back.
func (s *Subject) leaveHost(ctx context.Context) error {
	service, err := child.Get[corev1.Service](ctx, s.Client, s.Key.Namespace, s.Render.Name(workload.Syncer))
	if service == nil && err == nil {
		s.Status.WorkloadNamespace = ""
	}
	if service == nil || !s.Render.Owns(service) || s.OnTrial(s.Target.Name) {
		return err
	}
	if err := s.clear(ctx, true); err != nil {
		return err
	}
	s.Status.WorkloadNamespace = ""
	if err := s.ensureExports(ctx, v1alpha1.HostWorkloads{}); err != nil || len(s.ServingPods()) == 0 {
		return err // The rest waits for a server.
	}
	if err := s.removeStandIns(ctx); err != nil {
		return err
	}
	account, err := child.Get[corev1.ServiceAccount](ctx, s.Live, s.Key.Namespace, *s.Render.SyncerAccount().Name)
	if account != nil {
		err = s.Children.Remove(ctx, account)
	}
	if credentials := s.Secrets[s.Render.PKISecretName(workload.Syncer)]; credentials != nil {
		err = errors.Join(err, s.Children.Remove(ctx, credentials))
	}
	if err != nil {
		return err
	}
	return s.Children.Remove(ctx, service)
}

// Delete removes the workloads of a deleted stack. One that never came to use the namespace must not take an earlier
// one's volumes along.
func (s *Subject) Delete(ctx context.Context) error {
	return s.clear(ctx, !s.Controls.DeleteData || s.Status.WorkloadNamespace == "")
}

// clear removes the stack's workloads. To keep volumes, it keeps their claims and their namespace, where a later stack
// of this name finds them.
func (s *Subject) clear(ctx context.Context, keepVolumes bool) error {
	s.Views.Forget(s.Render.WorkloadNamespace())
	if syncer := s.Deployments[workload.Syncer]; syncer != nil {
		if err := s.Children.Remove(ctx, syncer); err != nil {
			return err
		}
	}
	if len(s.Pods[workload.Syncer]) > 0 {
		return outcome.Waiting(v1alpha1.ReasonDeleting, "waiting for the syncer to stop")
	}
	namespace, err := child.Get[corev1.Namespace](ctx, s.Live, "", s.Render.WorkloadNamespace())
	if namespace == nil || !s.Render.Owns(namespace) || child.Terminating(namespace) || s.Confined {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := s.Live.List(ctx, &claims, client.InNamespace(namespace.Name), client.Limit(1)); err != nil {
		return fmt.Errorf("looking for the stack's volumes: %w", err)
	}
	if !keepVolumes || len(claims.Items) == 0 {
		return s.Children.Remove(ctx, namespace)
	}

	err = client.IgnoreNotFound(s.Client.Delete(ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: workload.HostChildName}}))
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Service{}, &corev1.ConfigMap{}, &corev1.Secret{}, &discoveryv1.EndpointSlice{}, &networkingv1.Ingress{}, &policyv1.PodDisruptionBudget{}} {
		err = errors.Join(err, s.Client.DeleteAllOf(ctx, kind, client.InNamespace(namespace.Name), client.HasLabels{translate.KindLabel}))
	}
	return err
}
