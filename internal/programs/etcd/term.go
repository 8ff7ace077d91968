package etcd

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/raft/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

const (
	// termGrace lets a write commit that was under way when the leader changed.
	termGrace    = time.Second
	droppedPause = 20 * time.Millisecond
)

// errUnapplied is for a write of an earlier term that was not among all that this member has applied since.
var errUnapplied = errors.New("the write was not applied in its term")

// A term lasts until shortly after the leader has changed. A write that was passed to a leader that is gone gets no
// answer, and etcd would wait seven seconds for one.
type term struct {
	current atomic.Pointer[context.Context]
}

// A raftMember is what terms need of an etcd server.
type raftMember interface {
	LeaderChangedNotify() <-chan struct{}
	LinearizableReadNotify(context.Context) error
}

func followTerms(ctx context.Context, server raftMember) *term {
	t := &term{}
	begin := func() context.CancelFunc {
		current, end := context.WithCancel(context.WithoutCancel(ctx))
		t.current.Store(&current)
		return end
	}
	changed, end := server.LeaderChangedNotify(), begin()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				go endWhenCaughtUp(ctx, server, end)
				changed, end = server.LeaderChangedNotify(), begin()
			}
		}
	}()
	return t
}

// endWhenCaughtUp lets a member that is slow to apply answer every write that was committed. To repeat such a creation
// would bring back what another client may have deleted since.
func endWhenCaughtUp(ctx context.Context, server raftMember, end context.CancelFunc) {
	for pause(ctx, termGrace) == nil {
		if server.LinearizableReadNotify(ctx) == nil {
			end()
			return
		}
	}
}

// handle sees a write through a change of leader, if it can be repeated without harm. A leader that hands over drops
// those that reach it meanwhile.
func (t *term) handle(ctx context.Context, request any, handle grpc.UnaryHandler) (any, error) {
	response, err := t.propose(ctx, request, handle)
	if !errors.Is(err, errUnapplied) {
		return response, err
	}
	if txn, _ := request.(*pb.TxnRequest); appliesOnce(txn) {
		// If the comparison fails now, that may be for the first try, and so the outcome stays unknown.
		again, _ := t.propose(ctx, request, handle)
		if again, _ := again.(*pb.TxnResponse); again.GetSucceeded() {
			return again, nil
		}
	}
	// A client would send a write again that it is told was cancelled, although that may yet be applied.
	return nil, rpctypes.ErrGRPCTimeoutDueToLeaderFail
}

// appliesOnce says whether a transaction only swaps a key that is at a given revision, as all of an API server's do.
func appliesOnce(txn *pb.TxnRequest) bool {
	if len(txn.GetSuccess()) != 1 || slices.ContainsFunc(txn.Failure, func(op *pb.RequestOp) bool { return op.GetRequestRange() == nil }) {
		return false
	}
	written := txn.Success[0].GetRequestPut().GetKey()
	if deletion := txn.Success[0].GetRequestDeleteRange(); deletion != nil && len(deletion.RangeEnd) == 0 {
		written = deletion.Key
	}
	return slices.ContainsFunc(txn.Compare, func(c *pb.Compare) bool {
		return c.Target == pb.Compare_MOD && c.Result == pb.Compare_EQUAL && len(c.RangeEnd) == 0 && bytes.Equal(c.Key, written)
	})
}

// propose gives up on a write when its term has ended. One that this member's own raft has dropped went nowhere.
func (t *term) propose(ctx context.Context, request any, handle grpc.UnaryHandler) (any, error) {
	for deadline := time.Now().Add(handOverTimeout); ; {
		response, err := t.within(ctx, request, handle)
		if status.Convert(err).Message() != raft.ErrProposalDropped.Error() || time.Now().After(deadline) || pause(ctx, droppedPause) != nil {
			return response, err
		}
	}
}

func (t *term) within(ctx context.Context, request any, handle grpc.UnaryHandler) (any, error) {
	current := *t.current.Load()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(current, cancel)()
	response, err := handle(ctx, request)
	if (errors.Is(err, context.Canceled) || errors.Is(err, rpctypes.ErrGRPCCanceled)) && current.Err() != nil {
		return nil, errUnapplied
	}
	// raft may have taken it all the same. A client would send it again, and be told that what it creates exists.
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, rpctypes.ErrGRPCTimeout
	}
	return response, err
}
