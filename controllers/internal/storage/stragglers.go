package storage

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/render/workload"
)

// stragglerTime is how long a move holds up writes for servers that are late to start or to stop, as on a lost node.
const stragglerTime = 5 * time.Second

// standbysStarted says whether enough servers are ready on the copy: all, or else half for a while.
func (s *Subject) standbysStarted(to state.Location) bool {
	var readySince []time.Time
	for _, pod := range s.Pods[workload.APIServer] {
		if pods.Ready(pod) && to.Serves(pod) {
			readySince = append(readySince, pods.Condition(pod, corev1.PodReady).LastTransitionTime.Time)
		}
	}
	all := int(s.Render.Replicas())
	if half := all - all/2; len(readySince) < all && len(readySince) >= half {
		slices.SortFunc(readySince, time.Time.Compare)
		return s.reached(readySince[half-1].Add(stragglerTime))
	}
	return len(readySince) >= all
}

// sourceDrained returns nil once no server can answer from the source of a move. The source is made to refuse one that
// is late: it may be on a lost node, or be waiting a minute for a client that is.
func (s *Subject) sourceDrained(ctx context.Context) error {
	m := s.State.Move
	draining := outcome.Waiting(v1alpha1.ReasonMoving, "waiting for the servers on %s to drain", m.From)
	left := slices.DeleteFunc(slices.Clone(s.Pods[workload.APIServer]), func(pod *corev1.Pod) bool { return !m.From.Serves(pod) || stopped(pod) })
	if len(left) == 0 {
		return nil
	}
	if !s.verified || slices.ContainsFunc(left, func(pod *corev1.Pod) bool { return !s.overdue(pod) }) {
		return draining
	}
	if !m.SourceClosed {
		m.SourceClosed = true
		s.Decided(v1alpha1.ReasonMoving, "closing %s to its servers, since %s has not stopped", m.From, left[0].Name)
		if err := s.Commit(ctx); err != nil {
			return err
		}
	}
	source, err := s.at(&m.From).connect(ctx)
	if err == nil {
		err = source.closeToServers(ctx)
	}
	if err != nil {
		// The source may have been on that node too. The pods' grace period ends the wait.
		log.FromContext(ctx).Error(err, "Cannot close the source of the move to its servers")
		return draining
	}
	return nil
}

func stopped(pod *corev1.Pod) bool {
	return child.Terminating(pod) && pods.Container(pod).State.Terminated != nil
}

// overdue says whether a server with no request left would have stopped by now.
func (s *Subject) overdue(pod *corev1.Pod) bool {
	return child.Terminating(pod) && s.reached(workload.DrainedAt(pod).Add(stragglerTime))
}

// reached has the stack reconciled at a time that is yet to come.
func (s *Subject) reached(at time.Time) bool {
	if s.Now.Before(at) {
		s.RunAgainBy(at)
		return false
	}
	return true
}
