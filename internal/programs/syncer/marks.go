package syncer

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

var isolatedLabels = map[networkingv1.PolicyType]string{
	networkingv1.PolicyTypeIngress: translate.IngressIsolatedLabel, networkingv1.PolicyTypeEgress: translate.EgressIsolatedLabel,
}

// marks are the labels by which the stack's NetworkPolicies should select a pod, given those that its copy has, or nil if it
// has no copy. A running pod is isolated only once all that is allowed to it is in place, so that no such call fails.
func (s *syncer) marks(ctx context.Context, own *corev1.Pod, have map[string]string) (marks []string, _ error) {
	var services corev1.ServiceList
	var policies networkingv1.NetworkPolicyList
	beside := []client.ListOption{client.InNamespace(own.Namespace), client.UnsafeDisableDeepCopy}
	err := s.tenant.List(ctx, &services, beside...)
	if s.serves(&networkingv1.NetworkPolicy{}) {
		err = errors.Join(err, s.tenant.List(ctx, &policies, beside...))
	}
	view := s.view(ctx)
	for i := range services.Items {
		if service := &services.Items[i]; len(service.Spec.Selector) > 0 && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(own.Labels)) {
			marks = append(marks, marksOfService(service, view)...)
		}
	}
	// ready has an entry for each mark that a policy calls for, which says whether all that do are in force.
	ready := map[string]bool{}
	for i := range policies.Items {
		policy := &policies.Items[i]
		if selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector); err != nil || !selector.Matches(labels.Set(own.Labels)) {
			continue
		}
		for _, direction := range policy.Spec.PolicyTypes {
			others, seen := ready[isolatedLabels[direction]]
			ready[isolatedLabels[direction]] = (others || !seen) && s.inForce(ctx, policy, direction)
		}
	}
	for mark, inForce := range ready {
		if inForce || have == nil || have[mark] != "" {
			marks = append(marks, mark)
		}
	}
	return marks, err
}

func marksOfService(service *corev1.Service, view translate.View) (marks []string) {
	if translate.Exposed(service, view) {
		marks = append(marks, translate.ExposedLabel)
	}
	if slices.Contains(view.Exports, client.ObjectKeyFromObject(service)) {
		marks = append(marks, translate.ExportedLabel)
	}
	return marks
}

func (s *syncer) podsMarkedByService(ctx context.Context, service *corev1.Service) []client.ObjectKey {
	if len(marksOfService(service, s.view(ctx))) == 0 {
		return nil
	}
	return s.tenantPods(ctx, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector))
}

func (s *syncer) podsBesidePolicy(ctx context.Context, policy *networkingv1.NetworkPolicy) []client.ObjectKey {
	return s.tenantPods(ctx, client.InNamespace(policy.Namespace))
}

func (s *syncer) podsBesideHostPolicy(ctx context.Context, made *metav1.PartialObjectMetadata) []client.ObjectKey {
	key, _ := translate.Original(made)
	return s.tenantPods(ctx, client.InNamespace(key.Namespace))
}
