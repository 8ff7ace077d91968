//go:build linux

package reconcile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runControllers takes one step of each of the built-in controllers that the operator relies on.
func (w *world) runControllers() {
	w.collectGarbage()
	for _, claim := range all[*corev1.PersistentVolumeClaim](w) {
		if class := claim.Spec.StorageClassName; class == nil || *class != missingClass {
			setStatus(w, claim, func() {
				claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
			})
		}
	}
	for _, deployment := range all[*appsv1.Deployment](w) {
		w.syncDeployment(deployment)
	}
	for _, set := range all[*appsv1.StatefulSet](w) {
		pods := w.podsOf(set)
		if len(pods) == 0 {
			w.createPod(set, set.Name+"-0", set.Spec.Template)
		}
		setStatus(w, set, func() {
			set.Status.ObservedGeneration, set.Status.Replicas, set.Status.UpdateRevision = set.Generation, 1, hashOf(set.Spec.Template)
		})
	}
	for _, job := range all[*batchv1.Job](w) {
		if len(w.podsOf(job)) == 0 {
			w.createPod(job, job.Name+"-pod", job.Spec.Template)
		}
	}
	for _, service := range all[*corev1.Service](w) {
		w.syncService(service)
	}
}

// missingClass is a StorageClass whose claims stay pending.
const missingClass = "missing"

func (w *world) collectGarbage() {
	objects := all[client.Object](w)
	for _, object := range objects {
		owner := metav1.GetControllerOf(object)
		if owner != nil && object.GetDeletionTimestamp() == nil && !slices.ContainsFunc(objects, func(other client.Object) bool { return other.GetUID() == owner.UID }) {
			w.delete(object)
		}
	}
}

// syncDeployment starts all the new pods at once, and takes the old ones away when those are available.
func (w *world) syncDeployment(d *appsv1.Deployment) {
	var current, old []*corev1.Pod
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	for _, pod := range w.podsOf(d) {
		switch {
		case pod.DeletionTimestamp != nil:
			continue
		case pod.Labels[appsv1.StatefulSetRevisionLabel] == hashOf(d.Spec.Template) && len(current) < int(*d.Spec.Replicas):
			current = append(current, pod)
			status.UpdatedReplicas++
		default:
			old = append(old, pod)
		}
		status.Replicas++
		// Seconds are waited out, and a standby's year is not.
		if ready(pod) && d.Spec.MinReadySeconds < 60 {
			status.ReadyReplicas, status.AvailableReplicas = status.ReadyReplicas+1, status.AvailableReplicas+1
		}
	}
	for range int(*d.Spec.Replicas) - len(current) {
		w.pods++
		w.createPod(d, fmt.Sprint(d.Name, "-", w.pods), d.Spec.Template)
	}
	spare, err := intstr.GetScaledValueFromIntOrPercent(d.Spec.Strategy.RollingUpdate.MaxUnavailable, int(*d.Spec.Replicas), false)
	w.check(err)
	current = slices.DeleteFunc(current, func(pod *corev1.Pod) bool { return !ready(pod) })
	available := len(current) >= int(*d.Spec.Replicas)-spare && d.Spec.MinReadySeconds < 60
	for _, pod := range old {
		if available || !ready(pod) {
			w.delete(pod)
		}
	}
	setStatus(w, d, func() { d.Status = status })
}

func (w *world) syncService(service *corev1.Service) {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		setStatus(w, service, func() { service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "203.0.113.1"}} })
	}
	if service.Labels["app.kubernetes.io/component"] != "apiserver" {
		return
	}
	key := client.ObjectKeyFromObject(service)
	switch slice, serving := find[*discoveryv1.EndpointSlice](w, key), len(w.endpoints(key)) > 0; {
	case slice == nil && serving:
		w.create(readySlice(key))
	case slice != nil && !serving:
		w.delete(slice)
	}
}

// readySlice says that a Service has an endpoint. Nothing dials its address, which may not be a loopback one.
func readySlice(service client.ObjectKey) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, Labels: map[string]string{
			discoveryv1.LabelServiceName: service.Name, "app.kubernetes.io/managed-by": "apistack",
		}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}}},
	}
}

func (w *world) podsOf(owner client.Object) []*corev1.Pod {
	return where(w, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, owner) })
}

func (w *world) createPod(owner client.Object, name string, template corev1.PodTemplateSpec) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.StatefulSetRevisionLabel: hashOf(template)})
	pod.Namespace, pod.Name, pod.Spec.NodeName = owner.GetNamespace(), name, name+"."+owner.GetNamespace()
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
	if find[*corev1.Pod](w, client.ObjectKeyFromObject(pod)) == nil {
		w.create(pod)
	}
}

func hashOf(template corev1.PodTemplateSpec) string {
	encoded, _ := json.Marshal(template) // It was decoded from JSON.
	return fmt.Sprintf("%.5x", sha256.Sum256(encoded))
}

// setStatus writes the status of an object if edit changes it.
func setStatus(w *world, object client.Object, edit func()) {
	before := object.DeepCopyObject()
	if edit(); !equality.Semantic.DeepEqual(before, object) {
		w.check(w.admin.Status().Update(w.t.Context(), object))
	}
}
