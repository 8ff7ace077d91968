package translate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Declined says why the host has not taken changes to a running pod. A field is empty if it has.
type Declined struct{ Update, Resize, EphemeralContainers string }

// kubeletsOwn are the conditions that a kubelet takes away again.
var kubeletsOwn = []corev1.PodConditionType{corev1.PodResizePending, corev1.PodResizeInProgress}

// PodStatus is the status of a copy, for the tenant's pod.
func (t Translator) PodStatus(own, hosted *corev1.Pod, declined Declined) corev1.PodStatus {
	status, rename := *hosted.Status.DeepCopy(), t.Renamer(own).Replace
	status.Message, status.NominatedNodeName, status.QOSClass = rename(status.Message), "", own.Status.QOSClass
	// A host before 1.34 does not say what it has observed.
	if status.ObservedGeneration = own.Generation; hosted.Status.ObservedGeneration != 0 && hosted.Status.ObservedGeneration < hosted.Generation {
		status.ObservedGeneration = own.Status.ObservedGeneration
	}
	if hosted.Spec.NodeName != "" {
		// It marks a pod that must not be run a second time.
		status.StartTime = cmp.Or(own.Status.StartTime, status.StartTime, &hosted.CreationTimestamp)
	}

	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return strings.HasPrefix(string(c.Type), prefix) })
	for i := range status.Conditions {
		status.Conditions[i].Message, status.Conditions[i].ObservedGeneration = rename(status.Conditions[i].Message), status.ObservedGeneration
	}
	for _, condition := range own.Status.Conditions {
		_, known := podutil.GetPodCondition(&status, condition.Type)
		if known == nil && condition.Reason != Refused && !slices.Contains(kubeletsOwn, condition.Type) {
			status.Conditions = append(status.Conditions, condition)
		}
	}
	if declined.Resize != "" {
		pending := corev1.PodCondition{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible, Message: declined.Resize, ObservedGeneration: own.Generation,
		}
		if _, before := podutil.GetPodCondition(&own.Status, pending.Type); before != nil {
			status.Conditions = append(slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == pending.Type }), *before)
		}
		podutil.UpdatePodCondition(&status, &pending)
	}

	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			if waiting.Message = rename(waiting.Message); container.Name == HostsContainer && waiting.Message != "" {
				status.Message = "writing /etc/hosts: " + waiting.Message
			}
		}
	}
	keepOwnContainers(&status, own)
	if declined.EphemeralContainers != "" {
		for _, container := range NewEphemeralContainers(hosted, own) {
			status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image,
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: Refused, Message: declined.EphemeralContainers}},
			})
		}
	}
	return status
}

// keepOwnContainers drops the container that writes /etc/hosts, and any with which the host's administrator debugs the pod.
func keepOwnContainers(status *corev1.PodStatus, own *corev1.Pod) {
	var names []string
	for container := range podutil.ContainerIter(&own.Spec, podutil.AllContainers) {
		names = append(names, container.Name)
	}
	foreign := func(container corev1.ContainerStatus) bool { return !slices.Contains(names, container.Name) }
	status.EphemeralContainerStatuses = slices.DeleteFunc(status.EphemeralContainerStatuses, foreign)
	status.InitContainerStatuses = slices.DeleteFunc(status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == HostsContainer && foreign(c) })
}
