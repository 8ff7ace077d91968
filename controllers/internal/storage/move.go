package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/render/workload"
)

const (
	// headStart spares a new etcd the writes that would take it past the revision of the source.
	headStart = 100_000
	// outageTimeout is how long a destination may be away, as for a restart, before the move fails.
	outageTimeout = time.Minute
	// A move that has failed is tried this many times in all, after a pause that doubles.
	moveTries, firstMoveRetry = 5, time.Minute
)

// StartMove begins a move, or its copy once the destination is ready.
func (s *Subject) StartMove(ctx context.Context) error {
	st, wanted := s.State, s.State.WantedLocation()
	const stays = "spec.storage: the stack stays on %s storage until %s, because the move failed: %s"
	switch failed := st.FailedMove; {
	case st.Location.Is(wanted):
		st.FailedMove = nil
		return nil
	case failed == nil || failed.Generation != s.Generation:
		st.FailedMove = nil
	case failed.RetryAt.IsZero():
		return outcome.Stalled(v1alpha1.ReasonMoveFailed, stays, st.Location, "the spec or the annotation "+v1alpha1.ReconcileRequestAnnotation+" changes", failed.Cause)
	case s.Now.Before(failed.RetryAt):
		s.RunAgainBy(failed.RetryAt)
		return outcome.Stalled(v1alpha1.ReasonMoveFailed, stays, st.Location, "the next try at "+failed.RetryAt.UTC().Format(time.RFC3339), failed.Cause)
	}
	switch {
	case st.Move != nil && s.destinationReady:
		st.Move.Step = state.MoveCopying
		s.Decided(v1alpha1.ReasonMoving, "pausing writes, since %s is ready for the copy", wanted)
	case st.Move == nil && st.Leftover == nil:
		source, err := s.current.health(ctx)
		if err != nil {
			return err
		}
		st.Move = &state.Move{ID: rand.Text(), To: wanted, Step: state.MovePreparing, Size: source.SizeInUse}
		if st.Location.Store != "" {
			st.Move.Size = min(source.SizeInUse, st.Location.Quota)
		}
		if wanted.Store == "" {
			st.Etcd.InitialRevision = source.Revision + headStart
		}
		s.Decided(v1alpha1.ReasonMoving, "preparing %s for a move from %s", wanted, st.Location)
	}
	return outcome.Waiting(v1alpha1.ReasonMoving, "moving to %s", wanted)
}

// Move takes the next step of a move that has begun. It sets the Standby while servers should start on the copy.
func (s *Subject) Move(ctx context.Context) error {
	m := s.State.Move
	switch {
	case m == nil:
		return nil
	case m.Step == state.MoveAbandoning:
		return s.abandonMove(ctx)
	case m.Step == state.MoveFinishing:
		return s.finishMove(ctx)
	}
	to, err := s.at(&m.To).ensure(ctx)
	if m.Step == state.MovePreparing {
		s.destinationReady = to != nil && err == nil
		return err
	}
	if !to.up() {
		return s.awaitDestination(err)
	}
	m.DownSince = time.Time{}
	return s.copyData(ctx, to)
}

// awaitDestination sits out an outage that is short.
func (s *Subject) awaitDestination(cause error) error {
	m := s.State.Move
	blocked, transient := outcome.Split(cause)
	if transient != nil || blocked == nil {
		return cause
	}
	if m.DownSince = cmp.Or(m.DownSince, s.Now); s.Now.Sub(m.DownSince) > outageTimeout {
		return s.failMove(blocked.Message)
	}
	return outcome.Waiting(v1alpha1.ReasonMoving, "waiting for %s: %s", m.To, blocked.Message)
}

// ReturnToSource takes back a switch to a copy that has been lost. Nothing has been written to that yet, and the source
// is still whole.
func (s *Subject) ReturnToSource(context.Context) error {
	m := s.State.Move
	if !s.State.Switched() || !s.State.DataLost() {
		return nil
	}
	s.State.Location, s.Status.Storage = m.From, v1alpha1.StorageStatus{}
	return s.Stop(s.failMove(copyLost))
}

// finishMove lets writes go on once no server can answer from the source, where it would not see them.
func (s *Subject) finishMove(ctx context.Context) error {
	m := s.State.Move
	if err := s.sourceDrained(ctx); err != nil {
		return err
	}
	if !s.verified {
		return outcome.Failing(v1alpha1.ReasonMoving, "keeping the source until the data can be found on %s", m.To)
	}
	if err := s.current.lift(ctx, m.ID); err != nil {
		return err
	}
	if err := s.endMove(ctx, m.From); err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, v1alpha1.ReasonMoved, fmt.Sprintf("moved from %s to %s", m.From, m.To))
	return outcome.Waiting(v1alpha1.ReasonMoving, "removing the source of the move")
}

func (s *Subject) failMove(cause string) error {
	s.State.Move.Step, s.State.FailedMove = state.MoveAbandoning, nextFailure(s.State.FailedMove, s.Generation, cause, s.Now)
	s.Decided(v1alpha1.ReasonMoveFailed, "giving up the move: %s", cause)
	return outcome.Waiting(v1alpha1.ReasonMoving, "giving up the move: %s", cause)
}

// nextFailure returns the record of one more failure than last, which may be nil.
func nextFailure(last *state.FailedMove, generation int64, cause string, now time.Time) *state.FailedMove {
	next := &state.FailedMove{Generation: generation, Cause: cause, Tries: 1}
	if last != nil && last.Generation == generation {
		next.Tries += last.Tries
	}
	if next.Tries < moveTries {
		next.RetryAt = now.Add(firstMoveRetry << (next.Tries - 1))
	}
	return next
}

// abandonMove lets writes go on at the source, and gives up the destination.
func (s *Subject) abandonMove(ctx context.Context) error {
	m := s.State.Move
	ended, err := s.tasks().Clear(ctx)
	if m.SourceClosed {
		err = errors.Join(err, s.current.openToServers(ctx))
	}
	// Writes need not wait for the Job to end; but it may pause them again until it has.
	if err := errors.Join(err, s.current.lift(ctx, m.ID)); err != nil {
		return err
	}
	if ended && !slices.ContainsFunc(s.Pods[workload.APIServer], m.To.Serves) {
		err = s.endMove(ctx, m.To)
	}
	return errors.Join(err, outcome.Waiting(v1alpha1.ReasonMoving, "giving up the move to %s", m.To))
}

func (s *Subject) endMove(ctx context.Context, leftover state.Location) error {
	_, err := s.tasks().Clear(ctx)
	if err == nil {
		s.State.Move, s.State.Leftover = nil, &leftover
	}
	return err
}
