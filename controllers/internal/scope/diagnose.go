package scope

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/internal/render/workload"
)

// Diagnose returns the worst trouble among a Deployment's pods of one revision, or nil if there is none.
func (s *Scope) Diagnose(ctx context.Context, c workload.Component, revision string) *pods.Trouble {
	worst := s.diagnoseCreation(s.Deployments[c], revision)
	var worstPod *corev1.Pod
	for _, pod := range s.Pods[c] {
		if child.Terminating(pod) || pods.Ready(pod) || pod.Annotations[workload.RevisionAnnotation] != revision {
			continue
		}
		if t := s.excuse(ctx, c, pod, s.Diagnoser.Diagnose(pod)); worst == nil || !worst.Final && t.Stalled {
			worst, worstPod = t, pod
		}
	}
	if worstPod == nil || c != workload.APIServer {
		return worst
	}
	// Only one is asked, since each may take seconds not to answer.
	diagnoser := s.Diagnoser
	diagnoser.Ask = func(pod *corev1.Pod) string { return pods.Readyz(ctx, pod, workload.APIServerProbePort) }
	return s.excuse(ctx, c, worstPod, diagnoser.Diagnose(worstPod))
}

// excuse does not hold against a pod the time for which its node, or the API that it needs, was away.
func (s *Scope) excuse(ctx context.Context, c workload.Component, pod *corev1.Pod, trouble *pods.Trouble) *pods.Trouble {
	if !trouble.Final || !trouble.Excusable || pod.Spec.NodeName == "" {
		return trouble
	}
	steady := func(server *corev1.Pod) bool {
		return s.Diagnoser.Overdue(pods.Condition(server, corev1.PodReady).LastTransitionTime.Time)
	}
	if c != workload.APIServer && pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(s.ServingPods(), steady) {
		return &pods.Trouble{Obstacle: outcome.Waiting(v1alpha1.ReasonProgressing, "%s; no API server has been ready for long", trouble.Message)}
	}
	node, err := child.Get[corev1.Node](ctx, s.Live, "", pod.Spec.NodeName)
	if err != nil {
		return &pods.Trouble{Obstacle: trouble.Obstacle} // Nothing is given up without knowing.
	}
	for _, ready := range ptr.Deref(node, corev1.Node{}).Status.Conditions {
		if ready.Type == corev1.NodeReady && (ready.Status != corev1.ConditionTrue || !s.Diagnoser.Overdue(ready.LastTransitionTime.Time)) {
			return &pods.Trouble{Obstacle: outcome.Waiting(v1alpha1.ReasonProgressing, "pod %s is on node %s, which has not been ready", pod.Name, node.Name)}
		}
	}
	return trouble
}

// diagnoseCreation reports pods that the cluster refuses, as for a quota or a missing PriorityClass.
func (s *Scope) diagnoseCreation(deployment *appsv1.Deployment, revision string) *pods.Trouble {
	if RevisionOf(deployment) != revision || deployment.Status.ObservedGeneration < deployment.Generation {
		return nil
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return &pods.Trouble{
				Obstacle: outcome.Stalled(v1alpha1.ReasonChildRefused, "Deployment %s cannot create a pod: %s", deployment.Name, condition.Message),
				Final:    s.Diagnoser.Overdue(condition.LastTransitionTime.Time),
			}
		}
	}
	return nil
}

// RevisionOf is the name of the revision that a Deployment has. That may be nil.
func RevisionOf(deployment *appsv1.Deployment) string {
	if deployment == nil {
		return ""
	}
	return deployment.Spec.Template.Annotations[workload.RevisionAnnotation]
}
