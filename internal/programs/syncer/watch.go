package syncer

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// The indexes of the caches.
const (
	// byAddress finds the host's running pods, the tenant's EndpointSlices, and the Services of either side.
	byAddress = "address"
	// byNode finds the pods of either side.
	byNode = "node"
	// byService finds the tenant's EndpointSlices.
	byService = "service"
	// bySubject finds the host's events, by the UID of their object.
	bySubject = "subject"
	// byCertificates finds, under "some", the tenant's pods that mount trust bundles or certificates.
	byCertificates = "certificates"
	// byVolume finds the tenant's claims.
	byVolume = "volume"
	// bySecret and byConfigMap find the tenant's objects that use one.
	bySecret    = "Secret"
	byConfigMap = "ConfigMap"
)

func indexBy[T any, O object[T]](ctx context.Context, on side, name string, values func(O) []string) error {
	return on.cache.IndexField(ctx, O(new(T)), name, func(o client.Object) []string {
		typed, _ := o.(O)
		return values(typed)
	})
}

// index also asks for all the caches that the servers read.
func (s *syncer) index(ctx context.Context) error {
	node := func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }
	clusterIPs := func(service *corev1.Service) []string { return service.Spec.ClusterIPs }
	_, err := s.from.cache.GetInformer(ctx, &corev1.ConfigMap{})
	for _, kind := range []client.Object{&networkingv1.ServiceCIDR{}, &corev1.Node{}} {
		_, failure := s.tenant.cache.GetInformer(ctx, kind)
		err = errors.Join(err, failure)
	}
	if s.Ingresses != nil {
		err = errors.Join(err, indexBy(ctx, s.tenant, bySecret, secretsOfIngress))
	}
	return errors.Join(err,
		indexBy(ctx, s.tenant, bySecret, translate.Secrets),
		indexBy(ctx, s.tenant, byConfigMap, translate.ConfigMaps),
		indexBy(ctx, s.tenant, byNode, node),
		indexBy(ctx, s.host, byNode, node),
		indexBy(ctx, s.host, byAddress, addressesOf),
		indexBy(ctx, s.host, byAddress, clusterIPs),
		indexBy(ctx, s.tenant, byAddress, clusterIPs),
		indexBy(ctx, s.tenant, byAddress, func(slice *discoveryv1.EndpointSlice) (addresses []string) {
			for _, endpoint := range slice.Endpoints {
				addresses = append(addresses, endpoint.Addresses...)
			}
			return addresses
		}),
		indexBy(ctx, s.tenant, byCertificates, func(pod *corev1.Pod) []string {
			return slices.Repeat([]string{"some"}, len(translate.Certificates(pod)))
		}),
		indexBy(ctx, s.tenant, byVolume, func(claim *corev1.PersistentVolumeClaim) []string { return []string{claim.Spec.VolumeName} }),
		indexBy(ctx, s.tenant, byService, func(slice *discoveryv1.EndpointSlice) []string {
			return []string{slice.Labels[discoveryv1.LabelServiceName]}
		}),
		indexBy(ctx, s.host, bySubject, func(event *corev1.Event) []string { return []string{string(event.InvolvedObject.UID)} }))
}

// addressesOf leaves out those of a pod that has ended, which may be another's by now.
func addressesOf(pod *corev1.Pod) (addresses []string) {
	for _, ip := range pod.Status.PodIPs {
		if !ended(pod) && !pod.Spec.HostNetwork {
			addresses = append(addresses, ip.IP)
		}
	}
	return addresses
}

// on has a change to an object queue the keys that it maps to.
func on[O client.Object](from side, kind O, keys func(context.Context, O) []client.ObjectKey, filters ...predicate.TypedPredicate[O]) source.Source {
	return source.Kind(from.cache, kind, handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, changed O) (requests []ctrl.Request) {
		for _, key := range keys(ctx, changed) {
			if key.Name != "" {
				requests = append(requests, ctrl.Request{NamespacedName: key})
			}
		}
		return requests
	}), filters...)
}

func itself[O client.Object](_ context.Context, changed O) []client.ObjectKey {
	return []client.ObjectKey{client.ObjectKeyFromObject(changed)}
}

// originals maps the copies of objects of a kind to those objects.
func originals[O client.Object](kind string) func(context.Context, O) []client.ObjectKey {
	return func(_ context.Context, hosted O) []client.ObjectKey {
		if key, _ := translate.Original(hosted); hosted.GetLabels()[translate.KindLabel] == kind {
			return []client.ObjectKey{key}
		}
		return nil
	}
}

// pair watches a kind on both sides.
func pair[T any, O object[T]](s *syncer, kind string) []source.Source {
	return []source.Source{on(s.tenant, O(new(T)), itself), on(s.host, O(new(T)), originals[O](kind))}
}

// used maps an object to those in its namespace that it names.
func used[O client.Object](names func(O) []string) func(context.Context, O) []client.ObjectKey {
	return func(_ context.Context, user O) (keys []client.ObjectKey) {
		for _, name := range names(user) {
			keys = append(keys, client.ObjectKey{Namespace: user.GetNamespace(), Name: name})
		}
		return keys
	}
}

// always maps any object to the same keys.
func always[O client.Object](keys func(context.Context) []client.ObjectKey) func(context.Context, O) []client.ObjectKey {
	return func(ctx context.Context, _ O) []client.ObjectKey { return keys(ctx) }
}

// listed returns the keys of the tenant's objects that go in a list. A cache that has started does not fail.
func (s *syncer) listed(ctx context.Context, list client.ObjectList, options ...client.ListOption) (keys []client.ObjectKey) {
	_ = s.tenant.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := item.(client.Object); ok {
			keys = append(keys, client.ObjectKeyFromObject(object))
		}
		return nil
	})
	return keys
}

func (s *syncer) tenantPods(ctx context.Context, options ...client.ListOption) []client.ObjectKey {
	return s.listed(ctx, &corev1.PodList{}, options...)
}
