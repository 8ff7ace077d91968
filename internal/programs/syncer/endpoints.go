package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// syncSlice copies the endpoints of a Service without a selector. The host finds those of the others by itself, also
// while no syncer runs.
func (s *syncer) syncSlice(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, ownErr := get[discoveryv1.EndpointSlice](ctx, s.tenant, req.NamespacedName)
	hosted, hostErr := get[discoveryv1.EndpointSlice](ctx, s.host, s.hostKey(req.NamespacedName))
	manual, err := s.isManual(ctx, own)
	if err = errors.Join(ownErr, hostErr, err); err != nil || hosted == nil && !manual {
		return ctrl.Result{}, err
	}
	if own, hosted, err = readPair[discoveryv1.EndpointSlice](ctx, s, req.NamespacedName); err != nil {
		return ctrl.Result{}, err
	}
	if manual, err = s.isManual(ctx, own); err != nil {
		return ctrl.Result{}, err
	}
	var wanted *discoveryv1.EndpointSlice
	var without error
	if manual {
		wanted, without = s.EndpointSlice(own, func(address string) bool { return s.isPod(ctx, address) })
	}
	_, err = mirror(ctx, s, own, hosted, wanted, func(hosted, wanted *discoveryv1.EndpointSlice) {
		hosted.Endpoints, hosted.Ports = wanted.Endpoints, wanted.Ports
		translate.UpdateMeta(hosted, wanted)
	})
	if own == nil {
		return ctrl.Result{}, err
	}
	err = cmp.Or(err, without)
	return outcome(s.refusal(own, err), err)
}

// isManual says whether there is a slice, and its Service has an address but no selector.
func (s *syncer) isManual(ctx context.Context, slice *discoveryv1.EndpointSlice) (bool, error) {
	if slice == nil {
		return false, nil
	}
	service, err := get[corev1.Service](ctx, s.tenant, client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
	return service != nil && len(service.Spec.Selector) == 0 && translate.HasCopy(service) && !isHeadless(service), err
}

// isPod goes by the host's word, since the tenant can write any address into a pod's status.
func (s *syncer) isPod(ctx context.Context, address string) bool {
	var pods corev1.PodList
	return s.host.List(ctx, &pods, client.MatchingFields{byAddress: address}, client.UnsafeDisableDeepCopy) == nil && len(pods.Items) > 0
}

func (s *syncer) slicesOf(ctx context.Context, service *corev1.Service) []discoveryv1.EndpointSlice {
	var list discoveryv1.EndpointSliceList
	// A cache that has started does not fail.
	_ = s.tenant.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingFields{byService: service.Name}, client.UnsafeDisableDeepCopy)
	return list.Items
}

func (s *syncer) slicesOfService(ctx context.Context, service *corev1.Service) (keys []client.ObjectKey) {
	for _, slice := range s.slicesOf(ctx, service) {
		keys = append(keys, client.ObjectKeyFromObject(&slice))
	}
	return keys
}

// copiedSlices may each hold, or have been refused, the address of a pod.
func (s *syncer) copiedSlices(ctx context.Context, _ *corev1.Pod) (keys []client.ObjectKey) {
	var list discoveryv1.EndpointSliceList
	_ = s.host.List(ctx, &list, client.MatchingLabels{translate.KindLabel: "EndpointSlice"}, client.UnsafeDisableDeepCopy) // As in slicesOf.
	for i := range list.Items {
		key, _ := translate.Original(&list.Items[i])
		keys = append(keys, key)
	}
	return keys
}

// endpointsWarnings name the addresses that the slice which the stack makes of Endpoints will go without.
func (s *syncer) endpointsWarnings(ctx context.Context, own *corev1.Endpoints) (warnings translate.Warnings, _ error) { //nolint:staticcheck // Charts still have them.
	manual, err := s.isManual(ctx, &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: own.Namespace, Labels: map[string]string{discoveryv1.LabelServiceName: own.Name}}})
	for i, subset := range own.Subsets {
		for j, address := range subset.Addresses {
			if manual && !s.isPod(ctx, address.IP) {
				warnings = append(warnings, fmt.Sprintf("subsets[%d].addresses[%d]: %s %s", i, j, address.IP, translate.NoPod))
			}
		}
	}
	return warnings, err
}
