package pods

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/message/crashlog"
	"apistack.dev/apistack/internal/render/workload"
)

// StartPatience is how long a running server may be unready before it is asked why.
const StartPatience = 15 * time.Second

// steadyRun is how long a container must have run for the kubelet, too, to forget its earlier crashes.
const steadyRun = 10 * time.Minute

// chanceRestarts is more than an outage costs that is too short for the cluster to notice.
const chanceRestarts = 5

// A Trouble is why a pod is not ready.
type Trouble struct {
	*outcome.Obstacle
	// Final means that more waiting will not help, and that the pod's revision is to blame.
	Final bool
	// Excusable is set if the absence of a node or of the API servers would look the same.
	Excusable bool
}

// A Diagnoser explains pods that are not ready.
type Diagnoser struct {
	Now time.Time
	// Timeout is how long a pod may take to become ready.
	Timeout time.Duration

	// A server is not to blame for the time that it had no etcd.
	EtcdDown  bool
	EtcdSince time.Time
	// Ask returns a running server's own account of itself. It may be nil.
	Ask func(*corev1.Pod) string
}

// Diagnose explains a pod that is not ready.
func (d Diagnoser) Diagnose(pod *corev1.Pod) *Trouble {
	since := pod.CreationTimestamp.Time
	state := "is starting"
	if scheduled := Condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		state = "cannot be scheduled: " + scheduled.Message
	}
	status := Container(pod)
	if w := status.State.Waiting; w != nil && strings.Contains(w.Reason, "Image") {
		// A registry may be down for a moment, so this stalls at once but is not final until it has lasted.
		obstacle := outcome.Stalled(v1alpha1.ReasonImagePullFailed, "pod %s cannot pull image %s: %s", pod.Name, status.Image, w.Message)
		return &Trouble{Obstacle: obstacle, Final: d.Overdue(since), Excusable: true}
	} else if w != nil && w.Message != "" {
		state = "cannot start: " + w.Message
	}

	if pod.Status.Phase == corev1.PodRunning {
		if d.EtcdDown {
			return &Trouble{Obstacle: outcome.Waiting(v1alpha1.ReasonProgressing, "pod %s is waiting for etcd", pod.Name)}
		}
		since = latest(since, d.EtcdSince)
	}
	if exit := Crashing(pod); exit != nil && wasCutOff(exit) && (status.RestartCount < chanceRestarts || ranSteadily(exit)) {
		since, state = latest(since, Condition(pod, corev1.PodReady).LastTransitionTime.Time), "is restarting: "+LastWords(exit)
	} else if exit != nil && !exit.StartedAt.Time.Before(since) {
		obstacle := outcome.Stalled(v1alpha1.ReasonCrashing, "pod %s keeps crashing: %s", pod.Name, LastWords(exit))
		return &Trouble{Obstacle: obstacle, Final: true, Excusable: wasCutOff(exit)}
	}
	if running := status.State.Running; running != nil {
		// A pod that has been ready gets the full time to recover.
		since = latest(since, Condition(pod, corev1.PodReady).LastTransitionTime.Time)
		if d.Ask != nil && d.Now.Sub(running.StartedAt.Time) > StartPatience {
			state = "is not ready: " + d.Ask(pod)
		}
	}
	if d.Overdue(since) {
		return &Trouble{Obstacle: outcome.Stalled(v1alpha1.ReasonTimedOut, "after %s, pod %s %s", d.Timeout, pod.Name, state), Final: true, Excusable: true}
	}
	return &Trouble{Obstacle: outcome.Waiting(v1alpha1.ReasonProgressing, "pod %s %s", pod.Name, state)}
}

// Overdue says whether the timeout has passed since a time.
func (d Diagnoser) Overdue(since time.Time) bool {
	return d.Now.Sub(since) > d.Timeout
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Crashing returns the last exit of a pod that has failed more than once and has not been ready since. One exit may be chance.
func Crashing(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	status := Container(pod)
	switch running, last := status.State.Running, status.LastTerminationState.Terminated; {
	case status.RestartCount == 0:
		return nil
	case status.State.Terminated != nil:
		return status.State.Terminated
	case running == nil:
		return last
	case status.RestartCount == 1, last == nil, ranSteadily(last), Ready(pod),
		Condition(pod, corev1.PodReady).LastTransitionTime.After(running.StartedAt.Time):
		return nil
	default:
		return last // It is only between two crashes.
	}
}

func ranSteadily(exit *corev1.ContainerStateTerminated) bool {
	return exit.FinishedAt.Sub(exit.StartedAt.Time) > steadyRun
}

// lostAPI is what the controller manager, the scheduler and the syncer say when they exit for want of an API server.
var lostAPI = regexp.MustCompile(`(?i)leader ?election lost|failed to wait for apiserver`)

// wasCutOff says whether an exit is what the loss of a node causes, there or elsewhere. A container that went down with
// its node has no known reason, and a controller manager that gives up its lease exits with 0.
func wasCutOff(exit *corev1.ContainerStateTerminated) bool {
	return strings.HasSuffix(exit.Reason, "Unknown") || exit.Reason == "Completed" || lostAPI.MatchString(exit.Message)
}

// Restarts describes each container that has failed within the last hour. A pod that is ready again shows it nowhere else.
func Restarts(all map[workload.Component][]*corev1.Pod, now time.Time) (warnings []string) {
	for _, c := range slices.Sorted(maps.Keys(all)) {
		for _, pod := range all[c] {
			for _, status := range pod.Status.ContainerStatuses {
				exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
				if exit != nil && exit.ExitCode != 0 && c != workload.Transfer && !child.Terminating(pod) && now.Sub(exit.FinishedAt.Time) < time.Hour {
					warnings = append(warnings, fmt.Sprintf("container %s of pod %s failed at %s: %s",
						status.Name, pod.Name, exit.FinishedAt.UTC().Format(time.RFC3339), LastWords(exit)))
				}
			}
		}
	}
	return warnings
}

// LastWords returns the last error in the tail of a container's log, which the kubelet keeps with its exit.
func LastWords(exit *corev1.ContainerStateTerminated) string {
	if exit.Reason == "OOMKilled" {
		return "it ran out of memory (OOMKilled)"
	}
	if exit.Reason == "StartError" {
		return exit.Message
	}
	return cmp.Or(crashlog.LastError(exit.Message), fmt.Sprintf("exit code %d; see its log", exit.ExitCode))
}
