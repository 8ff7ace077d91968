package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/fieldpath"
	"k8s.io/kubernetes/pkg/kubelet/envvars"
	"k8s.io/utils/ptr"
)

func (c *podCopy) containers(path *field.Path, containers []corev1.Container) []corev1.Container {
	for i, container := range containers {
		c.hosted.Annotations[imagesAnnotation] += container.Image + " "
		containers[i] = c.container(path.Index(i), container)
	}
	return containers
}

func (c *podCopy) container(path *field.Path, container corev1.Container) corev1.Container {
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil:
			c.downward(from.FieldRef)
		case from.ConfigMapKeyRef != nil:
			from.ConfigMapKeyRef.Name = c.name(from.ConfigMapKeyRef.Name)
		case from.SecretKeyRef != nil:
			from.SecretKeyRef.Name = c.name(from.SecretKeyRef.Name)
		}
	}
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			from.ConfigMapRef.Name = c.name(from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			from.SecretRef.Name = c.name(from.SecretRef.Name)
		}
	}
	container.Env = append(c.serviceVariables(&container), container.Env...)
	if callsOthers(&container) && !c.Host.Privileged() {
		c.forbid(path, "a probe or hook may not name a host, since the host's kubelet would call it")
	}
	return container
}

func callsOthers(container *corev1.Container) bool {
	names := func(get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) bool {
		return get != nil && get.Host != "" || socket != nil && socket.Host != ""
	}
	hooks := ptr.Deref(container.Lifecycle, corev1.Lifecycle{})
	return slices.ContainsFunc([]*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe},
		func(probe *corev1.Probe) bool { return probe != nil && names(probe.HTTPGet, probe.TCPSocket) }) ||
		slices.ContainsFunc([]*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop},
			func(hook *corev1.LifecycleHandler) bool { return hook != nil && names(hook.HTTPGet, hook.TCPSocket) })
}

// serviceVariables are those that a kubelet would add. They hide the ones that lead to the host's API.
func (c *podCopy) serviceVariables(container *corev1.Container) []corev1.EnvVar {
	services := []*corev1.Service{{
		ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"},
		Spec:       corev1.ServiceSpec{ClusterIP: c.apiName(), Ports: []corev1.ServicePort{{Name: "https", Port: 443}}},
	}}
	if ptr.Deref(c.own.Spec.EnableServiceLinks, true) {
		services = append(services, c.Services...)
	}
	taken := sets.New[string]().Union(c.Imported[container.Name])
	for _, variable := range container.Env {
		taken.Insert(variable.Name)
	}
	return slices.DeleteFunc(envvars.FromServices(services), func(variable corev1.EnvVar) bool {
		defer taken.Insert(variable.Name)
		return taken.Has(variable.Name)
	})
}

// downward has a reference to the pod's identity read an annotation, which holds what the tenant would see.
func (c *podCopy) downward(ref *corev1.ObjectFieldSelector) {
	value, err := fieldpath.ExtractFieldPathAsString(c.own, ref.FieldPath)
	if ref.FieldPath == "spec.serviceAccountName" {
		value = c.own.Spec.ServiceAccountName
	} else if err != nil {
		return // It is the node or an address, which are the same on both sides.
	}
	key := prefix + "field-" + digest(ref.FieldPath)
	c.hosted.Annotations[key], ref.FieldPath = value, "metadata.annotations['"+key+"']"
}
