package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// lasting are the containers that a pod starts with.
const lasting = podutil.InitContainers | podutil.Containers

// alike calls edit for each container of a copy that is among the wanted ones.
func alike(hosted, wanted *corev1.Pod, edit func(hosted, wanted *corev1.Container)) {
	byName := map[string]*corev1.Container{}
	for container := range podutil.ContainerIter(&wanted.Spec, lasting) {
		byName[container.Name] = container
	}
	for container := range podutil.ContainerIter(&hosted.Spec, lasting) {
		if counterpart := byName[container.Name]; counterpart != nil && container.Name != HostsContainer {
			edit(container, counterpart)
		}
	}
}

// UpdatePod leaves an image that the tenant has not changed, since the host's admission may have rewritten it.
func UpdatePod(hosted, wanted *corev1.Pod) {
	if hosted.Annotations[imagesAnnotation] != wanted.Annotations[imagesAnnotation] {
		alike(hosted, wanted, func(hosted, wanted *corev1.Container) { hosted.Image = wanted.Image })
	}
	hosted.Spec.ActiveDeadlineSeconds = cmp.Or(wanted.Spec.ActiveDeadlineSeconds, hosted.Spec.ActiveDeadlineSeconds)
	taken := cmp.Or(hosted.Annotations[resourcesAnnotation], wanted.Annotations[resourcesAnnotation])
	UpdateMeta(hosted, wanted)
	hosted.Annotations[resourcesAnnotation] = taken
}

// resourcesAnnotation holds a digest of the resources that the host has last taken.
const resourcesAnnotation = prefix + "resources"

func resourcesOf(own *corev1.Pod) string {
	all := []corev1.ResourceRequirements{ptr.Deref(own.Spec.Resources, corev1.ResourceRequirements{})}
	for container := range podutil.ContainerIter(&own.Spec, lasting) {
		all = append(all, container.Resources)
	}
	var text string
	for _, r := range all {
		text += fmt.Sprintln(r.Requests.Cpu(), r.Requests.Memory(), r.Limits.Cpu(), r.Limits.Memory())
	}
	return digest(text)
}

// Resized says whether the tenant has changed a pod's resources. Any other difference is the doing of the host's admission.
func Resized(hosted, own *corev1.Pod) bool {
	taken, known := hosted.Annotations[resourcesAnnotation]
	return known && taken != resourcesOf(own)
}

// NoteResources marks a copy as having those of its pod.
func NoteResources(hosted, own *corev1.Pod) {
	hosted.Annotations[resourcesAnnotation] = resourcesOf(own)
}

// Resize leaves the amounts that the tenant does not name, which are the host's defaults.
func Resize(hosted, wanted *corev1.Pod) {
	overlay := func(have, want *corev1.ResourceRequirements) {
		have.Requests, have.Limits = merged(have.Requests, want.Requests), merged(have.Limits, want.Limits)
	}
	alike(hosted, wanted, func(hosted, wanted *corev1.Container) {
		overlay(&hosted.Resources, &wanted.Resources)
		if len(wanted.ResizePolicy) > 0 {
			hosted.ResizePolicy = wanted.ResizePolicy
		}
	})
	if wanted.Spec.Resources != nil {
		hosted.Spec.Resources = cmp.Or(hosted.Spec.Resources, &corev1.ResourceRequirements{})
		overlay(hosted.Spec.Resources, wanted.Spec.Resources)
	}
}

func merged(have, want corev1.ResourceList) corev1.ResourceList {
	all := corev1.ResourceList{}
	maps.Copy(all, have)
	maps.Copy(all, want)
	return all
}

// NewEphemeralContainers are those of a pod that its copy lacks.
func NewEphemeralContainers(hosted, pod *corev1.Pod) []corev1.EphemeralContainer {
	return slices.DeleteFunc(slices.Clone(pod.Spec.EphemeralContainers), func(wanted corev1.EphemeralContainer) bool {
		return slices.ContainsFunc(hosted.Spec.EphemeralContainers, func(have corev1.EphemeralContainer) bool { return have.Name == wanted.Name })
	})
}

// UpdateGates gives a copy the conditions that the tenant has written for the pod's readiness gates.
func UpdateGates(hosted, own *corev1.Pod) {
	for _, gate := range own.Spec.ReadinessGates {
		wanted := corev1.PodCondition{Type: gateType(gate.ConditionType), Status: corev1.ConditionFalse}
		_, written := podutil.GetPodCondition(&own.Status, gate.ConditionType)
		if written != nil && written.Status == corev1.ConditionTrue {
			wanted.Status = corev1.ConditionTrue
		}
		if _, have := podutil.GetPodCondition(&hosted.Status, wanted.Type); written != nil || have != nil {
			podutil.UpdatePodCondition(&hosted.Status, &wanted)
		}
	}
}
