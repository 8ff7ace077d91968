package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/programs/etcd/dataid"
	"apistack.dev/apistack/internal/programs/transfer"
	"apistack.dev/apistack/internal/render/workload"
)

// copyAttempts bounds the copies of one move that go out of date.
const copyAttempts = 3

const copyLost = "the destination does not have the copy"

var errOvertaken = errors.New("the revision of the source came too close to that of the copy")

// maxPause is how long copying some bytes may keep a stack from writing. Only a sick etcd is that slow.
func maxPause(bytes int64) time.Duration { return 5*time.Minute + time.Duration(bytes>>19)*time.Second }

// standbyTimeout is how long writes then stay paused for servers that do not start. They load all that was copied.
func standbyTimeout(copied transfer.Result) time.Duration {
	return 90*time.Second + time.Duration(copied.Objects/1000+copied.Bytes>>21)*time.Second
}

// copyData runs the Job that pauses writes and copies the data, and then stands by.
func (s *Subject) copyData(ctx context.Context, to *connection) error {
	m, from := s.State.Move, s.current
	if m.StandbySince.IsZero() && slices.ContainsFunc(s.Pods[workload.APIServer], to.location.Serves) {
		return outcome.Waiting(v1alpha1.ReasonMoving, "waiting for the servers of an earlier copy to stop")
	}
	id := fmt.Sprint("move", m.ID, m.Attempt, from.backend.Identity, to.backend.Identity)
	work := transfer.Move{ID: m.ID, Margin: s.at(&from.location).margin(), DataID: s.State.Data.ID, MaxPause: maxPause(m.Size)}
	job, err := s.tasks().Run(ctx, s.Render.Job(s.Render.Owner, id, s.Image, s.Target.Pod).Move(from.backend, to.backend, work))
	switch blocked, _ := outcome.Split(err); {
	case blocked != nil && blocked.Stalled:
		return s.failMove(blocked.Message)
	case err != nil:
		return err
	case job.Result == nil:
		m.StandbySince = time.Time{}
		return outcome.Waiting(v1alpha1.ReasonMoving, "copying to %s: %s", m.To, job.Activity)
	case job.Result.Error != "":
		return s.failMove(job.Result.Error)
	}
	m.StandbySince = cmp.Or(m.StandbySince, s.Now)
	return s.standBy(ctx, to, *job.Result)
}

// standBy keeps writes paused while servers start on the copy, and then switches.
func (s *Subject) standBy(ctx context.Context, to *connection, copied transfer.Result) error {
	m, from := s.State.Move, s.current
	started, overdue := s.standbysStarted(to.location), s.Now.Sub(m.StandbySince) > standbyTimeout(copied)
	err := to.do(ctx, func(ctx context.Context, c *etcd.Client) error {
		_, err := s.State.Data.Check(ctx, c, to.backend.Root().DataID())
		return err
	})
	switch {
	case dataid.IsLoss(err):
		return s.failMove(copyLost)
	case err != nil:
	case started:
		err = s.seal(ctx, to, copied)
	case !overdue:
		err = from.do(ctx, func(ctx context.Context, c *etcd.Client) error {
			return transfer.Prolong(ctx, c.Client, from.backend.Root(), copied.Fence)
		})
	default:
		cause := "servers did not start on the copy"
		if trouble := s.Diagnose(ctx, workload.APIServer, s.Target.Name); trouble != nil {
			cause += ": " + trouble.Message
		}
		return s.failMove(cause)
	}
	switch {
	case errors.Is(err, transfer.ErrLapsed), errors.Is(err, errOvertaken):
		return s.copyAgain(err)
	case err != nil && overdue:
		return s.failMove("the switch to the copy kept failing: " + err.Error())
	case err == nil && started:
		return s.switchTo(to)
	}
	s.Standby = &to.backend
	return errors.Join(err, outcome.Waiting(v1alpha1.ReasonMoving, "starting servers on %s", m.To))
}

func (s *Subject) copyAgain(cause error) error {
	m := s.State.Move
	if m.Attempt++; m.Attempt == copyAttempts {
		return s.failMove(cause.Error())
	}
	m.StandbySince = time.Time{}
	s.Decided(v1alpha1.ReasonMoving, "copying again, because %v", cause)
	return outcome.Waiting(v1alpha1.ReasonMoving, "copying again, because %v", cause)
}

// seal makes the pause last, if the source has not been written to since the copy. That comes last, since only this
// operator can end such a pause.
func (s *Subject) seal(ctx context.Context, to *connection, copied transfer.Result) error {
	if err := to.forgetHistory(ctx, copied); err != nil {
		return err
	}
	from := s.current
	return from.do(ctx, func(ctx context.Context, c *etcd.Client) error {
		revision, err := transfer.Seal(ctx, c.Client, from.backend.Root(), copied.Fence)
		if err == nil && revision+s.at(&from.location).margin()/2 > copied.Floor {
			return errors.Join(errOvertaken, transfer.Lift(ctx, c.Client, from.backend.Root(), s.State.Move.ID))
		}
		return err
	})
}

// switchTo makes the copy the truth.
func (s *Subject) switchTo(to *connection) error {
	m := s.State.Move
	m.Step, m.From, s.State.Location = state.MoveFinishing, s.current.location, to.location
	s.current, s.verified, s.Backend, s.Status.Storage = to, false, to.backend, v1alpha1.StorageStatus{}
	s.Decided(v1alpha1.ReasonMoving, "switching to %s, whose servers are ready", to.location)
	return outcome.Waiting(v1alpha1.ReasonMoving, "switching to %s", to.location)
}
