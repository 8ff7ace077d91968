package workload

import (
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/metrics/pkg/apis/metrics"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/serverconfig"
)

// HostChildName is that of each of the operator's objects in a workload namespace.
const HostChildName = "apistack"

// WorkloadNamespace holds the pods of a stack in mode Host. Its digest is long enough that nobody can find the name of
// a stack that would share it.
func (s Stack) WorkloadNamespace() string { return translate.Name(s.namespace, s.name) }

// hosted marks a child that is in another namespace than the stack, and so can have no owner.
func hosted[T child[T]](s Stack, object T) T {
	return object.WithLabels(s.Selector(Syncer)).WithAnnotations(s.Annotations())
}

// HostChildren are the WorkloadNamespace and what belongs to it, in an order that lets the syncer in only once its
// limits stand. imported are the Services of services.fromHost that exist.
func (s Stack) HostChildren(spec v1alpha1.HostWorkloads, allowedEgress []string, imported []*corev1.Service) []Manifest {
	return slices.Concat(
		[]Manifest{s.HostNamespace(spec), s.HostQuota(spec), s.HostLimits(spec)}, s.HostPolicies(spec, allowedEgress, imported),
		[]Manifest{s.SyncerRole(spec), s.SyncerAccount(), s.SyncerRoleBinding()})
}

// HostSpec is the one in force: the settings, with what the syncer of a revision is started with.
func HostSpec(revision *Revision, settings Settings) v1alpha1.HostWorkloads {
	spec, host := ptr.Deref(settings.Workloads.Host, v1alpha1.HostWorkloads{}), revision.Config.Host
	spec.NodeSelector, spec.Tolerations, spec.Ingresses = host.NodeSelector, host.Tolerations, host.Ingresses
	return spec
}

// PodSecurity is the level of the WorkloadNamespace. It goes by the installation again, since a stack's users can edit
// the settings that are stored.
func (s Stack) PodSecurity(spec v1alpha1.HostWorkloads) podsecurity.Level {
	if level := podsecurity.Level(spec.PodSecurity); level == podsecurity.LevelRestricted || level == podsecurity.LevelPrivileged && s.platform.Privileged {
		return level
	}
	return podsecurity.LevelBaseline
}

// HostView holds an encoded translate.View.
func (s Stack) HostView(encoded []byte) *corev1ac.ConfigMapApplyConfiguration {
	return hosted(s, corev1ac.ConfigMap(translate.ViewName, s.WorkloadNamespace())).WithBinaryData(map[string][]byte{translate.ViewKey: encoded})
}

// HostNamespace is the WorkloadNamespace.
func (s Stack) HostNamespace(spec v1alpha1.HostWorkloads) *corev1ac.NamespaceApplyConfiguration {
	return hosted(s, corev1ac.Namespace(s.WorkloadNamespace())).WithLabels(map[string]string{
		"apistack.dev/stack-namespace": s.namespace,
		podsecurity.EnforceLevelLabel:  string(s.PodSecurity(spec)),
	})
}

// HostQuota bounds the stack's pods together.
func (s Stack) HostQuota(spec v1alpha1.HostWorkloads) *corev1ac.ResourceQuotaApplyConfiguration {
	hard, _ := serverconfig.HostQuota(spec) // Preflight has refused its faults.
	return hosted(s, corev1ac.ResourceQuota(HostChildName, s.WorkloadNamespace())).WithSpec(corev1ac.ResourceQuotaSpec().WithHard(hard))
}

// HostLimits gives containers their default resources, if there are any.
func (s Stack) HostLimits(spec v1alpha1.HostWorkloads) *corev1ac.LimitRangeApplyConfiguration {
	given := ptr.Deref(spec.DefaultResources, v1alpha1.Resources{}).Requirements()
	defaults := corev1ac.LimitRangeItem().WithType(corev1.LimitTypeContainer)
	if len(given.Limits) > 0 {
		defaults.WithDefault(given.Limits)
	}
	// The server would fill these in from the limits, and the list is atomic.
	requests := maps.Clone(given.Limits)
	if maps.Copy(requests, given.Requests); len(requests) > 0 {
		defaults.WithDefaultRequest(requests)
	}
	return hosted(s, corev1ac.LimitRange(HostChildName, s.WorkloadNamespace())).WithSpec(corev1ac.LimitRangeSpec().WithLimits(defaults))
}

// SyncerRole gives no way to loosen the namespace's limits: its labels, quota and policies are out of reach.
func (s Stack) SyncerRole(spec v1alpha1.HostWorkloads) *rbacv1ac.RoleApplyConfiguration {
	const keep = "get list watch create update patch delete"
	may := func(verbs, group string, resources ...string) *rbacv1ac.PolicyRuleApplyConfiguration {
		return rbacv1ac.PolicyRule().WithVerbs(strings.Fields(verbs)...).WithAPIGroups(group).WithResources(resources...)
	}
	role := hosted(s, rbacv1ac.Role(HostChildName, s.WorkloadNamespace())).WithRules(
		may(keep, "", "pods", "services", "configmaps", "secrets", "persistentvolumeclaims"),
		may("get", "", "namespaces"),
		may(keep, discoveryv1.GroupName, "endpointslices"),
		may("create", discoveryv1.GroupName, "endpointslices/restricted"), // On OpenShift, to name pods in one.
		may("get create", "", "pods/log", "pods/exec", "pods/attach", "pods/portforward"),
		may("patch", "", "pods/status", "pods/resize", "pods/ephemeralcontainers"),
		may(keep, policyv1.GroupName, "poddisruptionbudgets"),
		may("list watch", networkingv1.GroupName, "networkpolicies"),
		may("list", metrics.GroupName, "pods"),
		may("list watch create patch", "", "events"),
		may("get create update", coordinationv1.GroupName, "leases"))
	if spec.Ingresses != nil {
		role.WithRules(may(keep, networkingv1.GroupName, "ingresses"))
	}
	return role
}

// SyncerRoleBinding gives the syncer its Role.
func (s Stack) SyncerRoleBinding() *rbacv1ac.RoleBindingApplyConfiguration {
	return hosted(s, rbacv1ac.RoleBinding(HostChildName, s.WorkloadNamespace())).
		WithRoleRef(rbacv1ac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("Role").WithName(HostChildName)).
		WithSubjects(rbacv1ac.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(s.namespace).WithName(s.Name(Syncer)))
}
