package pods

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/render/workload"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func TestDiagnose(t *testing.T) {
	const c = workload.Controllers
	exit := func(age time.Duration, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: ago(age), Reason: reason, Message: "Error: its last words\n"}}
	}
	waitingFor := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "the kubelet's words"}}
	}
	withoutAPI := exit(time.Second, "Error")
	withoutAPI.Terminated.Message = "Error: failed to wait for apiserver being healthy: timed out\n"
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}

	for name, tc := range map[string]struct {
		age time.Duration
		// etcdFor is how long etcd has been ready, or zero if it is not.
		etcdFor      time.Duration
		phase        corev1.PodPhase
		container    corev1.ContainerStatus
		reason, says string
		final        bool
	}{
		"starting":              {time.Second, time.Hour, corev1.PodRunning, corev1.ContainerStatus{State: running}, v1alpha1.ReasonProgressing, "is starting", false},
		"never ready":           {time.Hour, time.Hour, corev1.PodRunning, corev1.ContainerStatus{State: running}, v1alpha1.ReasonTimedOut, "after 5m", true},
		"without etcd":          {time.Hour, 0, corev1.PodRunning, corev1.ContainerStatus{State: running}, v1alpha1.ReasonProgressing, "waiting for etcd", false},
		"etcd has just come":    {time.Hour, time.Second, corev1.PodRunning, corev1.ContainerStatus{State: running}, v1alpha1.ReasonProgressing, "is starting", false},
		"pending, without etcd": {time.Hour, 0, corev1.PodPending, corev1.ContainerStatus{}, v1alpha1.ReasonTimedOut, "after 5m", true},
		"one exit":              {time.Minute, time.Hour, corev1.PodRunning, corev1.ContainerStatus{State: exit(time.Second, "Error")}, v1alpha1.ReasonProgressing, "", false},
		"two exits": {time.Minute, time.Hour, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 1, State: waitingFor("CrashLoopBackOff"), LastTerminationState: exit(time.Second, "Error")}, v1alpha1.ReasonCrashing, "its last words", true},
		"between two crashes": {time.Minute, time.Hour, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 2, State: running, LastTerminationState: exit(time.Second, "Error")}, v1alpha1.ReasonCrashing, "its last words", true},
		"running after one exit": {time.Minute, time.Hour, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 1, State: running, LastTerminationState: exit(time.Second, "Error")}, v1alpha1.ReasonProgressing, "", false},
		"down with its node, again": {time.Minute, time.Hour, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 1, State: exit(time.Second, "Unknown")}, v1alpha1.ReasonProgressing, "is restarting", false},
		"without its lease, again": {time.Minute, time.Hour, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 1, State: exit(time.Second, "Completed")}, v1alpha1.ReasonProgressing, "is restarting", false},
		"without its API server": {time.Minute, time.Hour, corev1.PodRunning, corev1.ContainerStatus{RestartCount: 3, State: withoutAPI}, v1alpha1.ReasonProgressing, "failed to wait", false},
		"without it for good":    {time.Hour, time.Hour, corev1.PodRunning, corev1.ContainerStatus{RestartCount: 4, State: withoutAPI}, v1alpha1.ReasonTimedOut, "failed to wait", true},
		"without it too often":   {time.Minute, time.Hour, corev1.PodRunning, corev1.ContainerStatus{RestartCount: 5, State: withoutAPI}, v1alpha1.ReasonCrashing, "failed to wait", true},
		"out of memory":          {time.Minute, time.Hour, corev1.PodRunning, corev1.ContainerStatus{RestartCount: 1, State: exit(time.Second, "OOMKilled")}, v1alpha1.ReasonCrashing, "out of memory", true},
		"exits while etcd was away": {time.Hour, time.Second, corev1.PodRunning,
			corev1.ContainerStatus{RestartCount: 5, State: waitingFor("CrashLoopBackOff"), LastTerminationState: exit(time.Minute, "Error")}, v1alpha1.ReasonProgressing, "", false},
		"no image yet":   {time.Minute, time.Hour, corev1.PodPending, corev1.ContainerStatus{State: waitingFor("ErrImagePull")}, v1alpha1.ReasonImagePullFailed, "the kubelet's words", false},
		"no image still": {time.Hour, time.Hour, corev1.PodPending, corev1.ContainerStatus{State: waitingFor("ImagePullBackOff")}, v1alpha1.ReasonImagePullFailed, "the kubelet's words", true},
	} {
		t.Run(name, func(t *testing.T) {
			diagnoser := Diagnoser{Now: now, Timeout: 5 * time.Minute, EtcdDown: tc.etcdFor == 0, EtcdSince: ago(tc.etcdFor).Time}
			tc.container.Name = string(c)
			got := diagnoser.Diagnose(&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(tc.age), Labels: map[string]string{workload.ComponentLabel: string(c)}},
				Status:     corev1.PodStatus{Phase: tc.phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "sidecar"}, tc.container}},
			})
			if got.Reason != tc.reason || got.Final != tc.final || !strings.Contains(got.Message, tc.says) {
				t.Errorf("got %+v and final = %t, want %s, %q and %t", got.Obstacle, got.Final, tc.reason, tc.says, tc.final)
			}
		})
	}
}

func TestOutagesOverALongLifeAreNoCrashLoop(t *testing.T) {
	exit := &corev1.ContainerStateTerminated{Reason: "Unknown", StartedAt: ago(time.Hour), FinishedAt: ago(time.Second)}
	got := Diagnoser{Now: now, Timeout: 5 * time.Minute}.Diagnose(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: ago(1000 * time.Hour), Labels: map[string]string{workload.ComponentLabel: "etcd"}},
		Status: corev1.PodStatus{
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: exit.FinishedAt}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "etcd", RestartCount: 9, State: corev1.ContainerState{Terminated: exit}}},
		},
	})
	if got.Stalled || !strings.Contains(got.Message, "is restarting") {
		t.Errorf("got %+v", got.Obstacle)
	}
}

func TestRestartsShowForAnHour(t *testing.T) {
	killed := func(name string, age time.Duration) *corev1.Pod {
		exit := &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: ago(age)}
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "apiserver", Ready: true, RestartCount: 1, LastTerminationState: corev1.ContainerState{Terminated: exit}},
		}}}
	}
	got := Restarts(map[workload.Component][]*corev1.Pod{workload.APIServer: {killed("long-ago", 2*time.Hour), killed("lately", time.Minute), {}}}, now)
	want := []string{"container apiserver of pod lately failed at 2029-12-31T23:59:00Z: it ran out of memory (OOMKilled)"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
