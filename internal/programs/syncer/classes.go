package syncer

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// named returns a copy of the object that has a name, or nil.
func named[T any, O object[T]](objects []T, name string) O {
	for i := range objects {
		if candidate := O(&objects[i]); candidate.GetName() == name {
			found, _ := candidate.DeepCopyObject().(O)
			return found
		}
	}
	return nil
}

func (s *syncer) storageClasses() standIns[storagev1.StorageClass, *storagev1.StorageClass] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*storagev1.StorageClass, error) {
		class := named(s.view(ctx).StorageClasses, key.Name)
		var all storagev1.StorageClassList
		err := s.tenant.List(ctx, &all, client.UnsafeDisableDeepCopy)
		if class != nil && slices.ContainsFunc(all.Items, func(own storagev1.StorageClass) bool {
			return !translate.IsStandIn(&own) && storageutil.IsDefaultAnnotation(own.ObjectMeta)
		}) {
			class.Annotations = nil // The tenant has chosen its default.
		}
		return class, err
	}
	return standIns[storagev1.StorageClass, *storagev1.StorageClass]{s, wanted, func(own, wanted *storagev1.StorageClass) {
		delete(own.Annotations, storageutil.IsDefaultStorageClassAnnotation)
		meta := own.ObjectMeta
		meta.Annotations = labels.Merge(meta.Annotations, wanted.Annotations)
		wanted.TypeMeta, wanted.ObjectMeta = own.TypeMeta, meta
		*own = *wanted
	}}
}

func (s *syncer) runtimeClasses() standIns[nodev1.RuntimeClass, *nodev1.RuntimeClass] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*nodev1.RuntimeClass, error) {
		return named(s.view(ctx).RuntimeClasses, key.Name), nil
	}
	return standIns[nodev1.RuntimeClass, *nodev1.RuntimeClass]{s, wanted, func(own, wanted *nodev1.RuntimeClass) {
		own.Handler, own.Overhead = wanted.Handler, wanted.Overhead
	}}
}

// ingressClassKeys has that of the one class which serves the stack, if there is one.
func (s *syncer) ingressClassKeys(context.Context) []client.ObjectKey {
	if s.Ingresses == nil {
		return nil
	}
	return []client.ObjectKey{{Name: s.Ingresses.ClassName}}
}

func (s *syncer) ingressClasses() standIns[networkingv1.IngressClass, *networkingv1.IngressClass] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*networkingv1.IngressClass, error) {
		if !slices.Contains(s.ingressClassKeys(ctx), key) {
			return nil, nil
		}
		return &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: key.Name}, Spec: networkingv1.IngressClassSpec{Controller: "apistack.dev/host"}}, nil
	}
	return standIns[networkingv1.IngressClass, *networkingv1.IngressClass]{s, wanted, func(own, wanted *networkingv1.IngressClass) { own.Spec = wanted.Spec }}
}
