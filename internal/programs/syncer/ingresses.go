package syncer

import (
	"cmp"
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

func (s *syncer) syncIngress(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, hosted, err := readPair[networkingv1.Ingress](ctx, s, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var wanted *networkingv1.Ingress
	var refused error
	if own != nil {
		wanted, refused = s.Ingress(own)
	}
	hosted, err = mirror(ctx, s, own, hosted, wanted, translate.UpdateIngress)
	if own == nil {
		return ctrl.Result{}, err
	}
	reported := updateStatus(ctx, s.tenant, own, func(own *networkingv1.Ingress) { own.Status = ptr.Deref(hosted, networkingv1.Ingress{}).Status })
	if reported != nil {
		return ctrl.Result{}, reported
	}
	err = cmp.Or(err, refused)
	return outcome(s.refusal(own, err), err)
}

func secretsOfIngress(ingress *networkingv1.Ingress) (names []string) {
	for _, certificate := range ingress.Spec.TLS {
		names = append(names, certificate.SecretName)
	}
	return names
}
