package syncer

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

func (s *syncer) importKeys(ctx context.Context) (keys []client.ObjectKey) {
	for _, imported := range s.view(ctx).Imports {
		keys = append(keys, imported.As)
	}
	return keys
}

// syncImport keeps the Services that stand for the host's, with the addresses of those. The API server's is one.
func (s *syncer) syncImport(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	services := standIns[corev1.Service, *corev1.Service]{syncer: s, edit: func(own, wanted *corev1.Service) {
		own.Spec.Type, own.Spec.Selector, own.Spec.Ports = corev1.ServiceTypeClusterIP, nil, wanted.Spec.Ports
	}}
	own, err := get[corev1.Service](ctx, s.tenant, req.NamespacedName)
	imported := s.view(ctx).Import(req.NamespacedName)
	switch {
	case err != nil || req.NamespacedName == translate.MetricsService:
		return ctrl.Result{}, err
	case imported == nil:
		return ctrl.Result{}, services.keep(ctx, own, nil)
	case own != nil && !translate.IsStandIn(own) && !translate.IsAPI(own):
		s.warn(own, translate.Refused, "The host offers a Service under this name. Delete this one to get it.")
		return ctrl.Result{}, nil
	}
	wanted := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name},
		Spec:       corev1.ServiceSpec{ClusterIP: imported.ClusterIP, Ports: imported.Ports},
	}
	if wanted = wanted.DeepCopy(); translate.IsAPI(wanted) {
		wanted.Labels = map[string]string{"component": "apiserver", "provider": "kubernetes"}
	}
	if own != nil && own.Spec.ClusterIP == wanted.Spec.ClusterIP {
		return ctrl.Result{}, services.keep(ctx, own, wanted)
	}
	if wanted.Spec.ClusterIP != corev1.ClusterIPNone {
		err = s.checkAddress(ctx, req.NamespacedName, wanted.Spec.ClusterIP)
	}
	if errors.Is(err, errTaken) || errors.Is(err, errForeign) {
		if wanted.Spec.ClusterIP = ""; translate.IsAPI(wanted) {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, services.keep(ctx, own, wanted) // DNS gives the host's address all the same.
	}
	if err == nil {
		err = s.ensureNamespace(ctx, req.Namespace)
	}
	if err == nil && own != nil {
		// An address cannot change. The old Service goes only once it is known that the new one would be admitted.
		trial := wanted.DeepCopy()
		if !isHeadless(trial) {
			trial.Spec.ClusterIP = "" // A dry run would check it against any one of the ranges.
		}
		if err = client.IgnoreAlreadyExists(s.tenant.Create(ctx, trial, client.DryRunAll)); err == nil {
			err = s.tenant.remove(ctx, own)
		}
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, services.keep(ctx, nil, wanted)
}

func (s *syncer) ensureNamespace(ctx context.Context, name string) error {
	if namespace, err := get[corev1.Namespace](ctx, s.tenant, client.ObjectKey{Name: name}); namespace != nil || err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(s.tenant.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// onlyAPI passes over every other Service's endpoints, which may have inherited the label of a stand-in. Those of the API
// are the address of the stack's Service on the host, which outlasts the servers behind it.
func onlyAPI(sync reconcile.Func) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		if req.NamespacedName != translate.API {
			return ctrl.Result{}, nil
		}
		return sync(ctx, req)
	}
}

func (s *syncer) apiSlice() standIns[discoveryv1.EndpointSlice, *discoveryv1.EndpointSlice] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*discoveryv1.EndpointSlice, error) {
		api := s.view(ctx).Import(key)
		if api == nil {
			return nil, nil
		}
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{discoveryv1.LabelServiceName: key.Name}},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{api.ClusterIP}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		}
		if strings.Contains(api.ClusterIP, ":") {
			slice.AddressType = discoveryv1.AddressTypeIPv6
		}
		for _, port := range api.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: ptr.To(port.Name), Protocol: ptr.To(port.Protocol), Port: ptr.To(port.Port)})
		}
		return slice, nil
	}
	return standIns[discoveryv1.EndpointSlice, *discoveryv1.EndpointSlice]{s, wanted, func(own, wanted *discoveryv1.EndpointSlice) {
		own.AddressType, own.Endpoints, own.Ports = wanted.AddressType, wanted.Endpoints, wanted.Ports
	}}
}

//nolint:staticcheck // Prometheus and others still read Endpoints.
func (s *syncer) apiEndpoints() standIns[corev1.Endpoints, *corev1.Endpoints] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*corev1.Endpoints, error) {
		api := s.view(ctx).Import(key)
		if api == nil {
			return nil, nil
		}
		subset := corev1.EndpointSubset{Addresses: []corev1.EndpointAddress{{IP: api.ClusterIP}}}
		for _, port := range api.Ports {
			subset.Ports = append(subset.Ports, corev1.EndpointPort{Name: port.Name, Protocol: port.Protocol, Port: port.Port})
		}
		return &corev1.Endpoints{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{discoveryv1.LabelSkipMirror: "true"}},
			Subsets:    []corev1.EndpointSubset{subset},
		}, nil
	}
	return standIns[corev1.Endpoints, *corev1.Endpoints]{s, wanted, func(own, wanted *corev1.Endpoints) { own.Subsets = wanted.Subsets }}
}
