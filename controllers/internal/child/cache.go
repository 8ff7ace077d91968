package child

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/render/workload"
)

// Kinds are those of children, but for Secrets and EndpointSlices.
func Kinds() []client.Object {
	return []client.Object{
		&appsv1.Deployment{}, &appsv1.StatefulSet{}, &batchv1.Job{}, &policyv1.PodDisruptionBudget{}, &networkingv1.Ingress{}, &networkingv1.NetworkPolicy{},
		&corev1.Service{}, &corev1.ConfigMap{}, &corev1.PersistentVolumeClaim{}, &corev1.Pod{},
	}
}

// CacheRules keeps the cache to children, to the names of Secrets, to the lasting facts of Nodes, and to
// what the gateway has in the operator's namespace.
// Without watched namespaces, it covers all.
func CacheRules(namespace string, watched []string) map[client.Object]cache.ByObject {
	ours := labels.SelectorFromSet(labels.Set{workload.ManagedByLabel: workload.ManagedBy})
	slices := map[string]cache.Config{}
	if len(watched) == 0 {
		watched = []string{cache.AllNamespaces}
	}
	for _, name := range watched {
		slices[name] = cache.Config{LabelSelector: ours}
	}
	slices[namespace] = cache.Config{LabelSelector: labels.Everything()}
	rules := map[client.Object]cache.ByObject{
		&corev1.Secret{}:             {Transform: keepIdentity},
		&corev1.Node{}:               {Transform: keepFacts},
		&coordinationv1.Lease{}:      {Namespaces: map[string]cache.Config{namespace: {LabelSelector: ours}}},
		&discoveryv1.EndpointSlice{}: {Namespaces: slices},
	}
	for _, kind := range Kinds() {
		rules[kind] = cache.ByObject{Label: ours}
	}
	return rules
}

// keepIdentity drops most of a Secret's metadata. `kubectl apply` copies the Secret's data into an annotation.
func keepIdentity(object any) (any, error) {
	if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
		secret.ObjectMeta = metav1.ObjectMeta{
			Namespace: secret.Namespace, Name: secret.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion,
			Annotations: workload.OwnerMarks(secret),
		}
	}
	return object, nil
}

// keepFacts drops what is large in a Node, and what changes with each report of its kubelet.
func keepFacts(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	status := node.Status
	for i := range status.Conditions {
		status.Conditions[i].LastHeartbeatTime, status.Conditions[i].Message = metav1.Time{}, ""
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{PodCIDRs: node.Spec.PodCIDRs, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints},
		Status: corev1.NodeStatus{
			Addresses: status.Addresses, Capacity: status.Capacity, Allocatable: status.Allocatable,
			Conditions: status.Conditions, NodeInfo: status.NodeInfo, DeclaredFeatures: status.DeclaredFeatures,
		},
	}, nil
}

// OwnerOf maps a child to its owner, if that is of the given kind.
func OwnerOf(kind string) handler.MapFunc {
	return func(_ context.Context, child client.Object) []ctrl.Request {
		owner := client.ObjectKey{Namespace: child.GetNamespace(), Name: workload.OwnerName(child, kind)}
		if owner.Name == "" {
			return nil
		}
		if kind == v1alpha1.DataStoreKind {
			owner.Namespace = ""
		}
		return []ctrl.Request{{NamespacedName: owner}}
	}
}
