package syncer

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
)

// syncBudget has a drain of the host honour a disruption budget, until the operator finds the drain overdue.
func (s *syncer) syncBudget(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, hosted, err := readPair[policyv1.PodDisruptionBudget](ctx, s, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var wanted *policyv1.PodDisruptionBudget
	if own != nil {
		wanted = s.DisruptionBudget(own)
	}
	if _, err = mirror(ctx, s, own, hosted, wanted, func(hosted, wanted *policyv1.PodDisruptionBudget) { hosted.Spec = wanted.Spec }); own == nil {
		return ctrl.Result{}, err
	}
	return outcome(s.refusal(own, err), err)
}
