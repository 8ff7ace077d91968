package translate

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DisruptionBudget returns the copy of a budget, or nil while the stack has not worked out how many pods it needs. The host
// knows nothing of the pods' controllers, so it can only be given a number.
func (t Translator) DisruptionBudget(own *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	if own.Spec.Selector == nil || own.Status.ObservedGeneration == 0 {
		return nil
	}
	selector := selectorIn([]string{own.Namespace}, own.Spec.Selector)
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: OverdueLabel, Operator: metav1.LabelSelectorOpDoesNotExist})
	return &policyv1.PodDisruptionBudget{ObjectMeta: t.Meta("PodDisruptionBudget", own), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: selector, MinAvailable: new(intstr.FromInt32(max(own.Status.DesiredHealthy, 0))), UnhealthyPodEvictionPolicy: own.Spec.UnhealthyPodEvictionPolicy,
	}}
}
