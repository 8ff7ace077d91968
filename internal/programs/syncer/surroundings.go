package syncer

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// placement is the part of a pod's surroundings that decides whether it can have a copy.
func (s *syncer) placement(ctx context.Context, own *corev1.Pod) (translate.Surroundings, error) {
	around := translate.Surroundings{Host: s.view(ctx), HasNode: func(name string) bool { return s.hasNode(ctx, name) }}
	var class nodev1.RuntimeClass
	var err error
	if name := own.Spec.RuntimeClassName; name != nil && s.serves(&class) {
		err = s.tenant.live.Get(ctx, client.ObjectKey{Name: *name}, &class) // It may have been made a moment before the pod.
	}
	around.Handler = class.Handler
	return around, client.IgnoreNotFound(err)
}

// surroundings are those of a new copy.
func (s *syncer) surroundings(ctx context.Context, own *corev1.Pod) (translate.Surroundings, error) {
	var services corev1.ServiceList
	around, placementErr := s.placement(ctx, own)
	marks, err := s.marks(ctx, own, nil)
	if err = errors.Join(placementErr, err, s.tenant.List(ctx, &services, client.InNamespace(own.Namespace))); err != nil {
		return around, err
	}
	around.Nameserver, around.Owner, around.Marks, around.Imported = s.nameserver.String(), s.owner, marks, map[string]sets.Set[string]{}
	if !translate.SearchesCluster(&own.Spec) {
		addresses, err := net.DefaultResolver.LookupHost(ctx, s.apiHost)
		if err != nil {
			return around, err
		}
		around.API = addresses[0]
	}
	slices.SortFunc(services.Items, func(a, b corev1.Service) int { return strings.Compare(a.Name, b.Name) })
	for i := range services.Items {
		service := &services.Items[i]
		if service.Spec.ClusterIP, err = s.addressOf(ctx, service); err != nil {
			return around, err
		} else if service.Spec.ClusterIP != "" {
			around.Services = append(around.Services, service)
		}
	}
	for container := range podutil.ContainerIter(&own.Spec, podutil.AllContainers) {
		if around.Imported[container.Name], err = s.imported(ctx, own.Namespace, container.EnvFrom); err != nil {
			return around, err
		}
	}
	return around, nil
}

// imported returns the variables that sources set.
func (s *syncer) imported(ctx context.Context, namespace string, sources []corev1.EnvFromSource) (sets.Set[string], error) {
	names := sets.New[string]()
	for _, source := range sources {
		var configMap corev1.ConfigMap
		var secret corev1.Secret
		var err error
		if source.ConfigMapRef != nil {
			err = s.tenant.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.ConfigMapRef.Name}, &configMap)
		} else if source.SecretRef != nil {
			err = s.tenant.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.SecretRef.Name}, &secret)
		}
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for key := range sets.KeySet(configMap.Data).Union(sets.KeySet(secret.Data)) {
			names.Insert(source.Prefix + key)
		}
	}
	return names, nil
}
