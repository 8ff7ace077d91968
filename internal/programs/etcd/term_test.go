package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestHandOverFailsNoSwapOrGrant(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, Member{})
	c.growTo(3)
	writing, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for i := range 6 {
		client, key := c.only(i%3), fmt.Sprint("key-", i)
		eventually(t, "a connection", func(ctx context.Context) error { return errorOf(client.Get(ctx, key)) })
		writers.Go(func() {
			for revision := int64(0); writing.Err() == nil; {
				swap, err := client.Txn(t.Context()).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).
					Then(clientv3.OpPut(key, "")).Else(clientv3.OpGet(key)).Commit()
				if err != nil || !swap.Succeeded {
					t.Errorf("swapping %s at %d gives %v and %v", key, revision, swap, err)
					return
				}
				revision = swap.Header.Revision
			}
		})
		writers.Go(func() {
			for pause(writing, droppedPause) == nil {
				if _, err := client.Grant(t.Context(), 60); err != nil {
					t.Errorf("granting a lease gives %v", err)
					return
				}
			}
		})
	}
	for range 5 {
		eventually(t, "a handover", func(ctx context.Context) error {
			leader := c.leader()
			next, err := c.only((leader + 1) % 3).status(ctx)
			if err != nil {
				return err
			}
			return errorOf(c.only(leader).MoveLeader(ctx, next.Header.MemberId))
		})
		time.Sleep(2 * termGrace)
	}
}

// Each first try ends with its term.
func TestOnlyASwapThatSucceedsIsTakenFromASecondTry(t *testing.T) {
	t.Parallel()
	over, end := context.WithCancel(t.Context())
	end()
	ended := &term{}
	ended.current.Store(&over)
	at := func(key string) []*pb.Compare {
		return []*pb.Compare{{Key: []byte(key), Target: pb.Compare_MOD, Result: pb.Compare_EQUAL}}
	}
	put := []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("key")}}}}
	remove := []*pb.RequestOp{{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte("key")}}}}
	for name, tc := range map[string]struct {
		txn            *pb.TxnRequest
		succeeds, want bool
		tries          int
	}{
		"a swap":                      {&pb.TxnRequest{Compare: at("key"), Success: put}, true, true, 2},
		"a deletion":                  {&pb.TxnRequest{Compare: at("key"), Success: remove}, true, true, 2},
		"one that may have been made": {&pb.TxnRequest{Compare: at("key"), Success: put}, false, false, 2},
		"a write of another key":      {&pb.TxnRequest{Compare: at("other"), Success: put}, true, false, 1},
		"one that writes either way":  {&pb.TxnRequest{Compare: at("key"), Success: put, Failure: put}, true, false, 1},
	} {
		tries := 0
		_, err := ended.handle(t.Context(), tc.txn, func(context.Context, any) (any, error) {
			if tries++; tries == 1 {
				return nil, context.Canceled
			}
			return &pb.TxnResponse{Succeeded: tc.succeeds}, nil
		})
		if (err == nil) != tc.want || tries != tc.tries {
			t.Errorf("%s gives %v after %d tries", name, err, tries)
		}
	}
}

func TestWriteThatRaftIsSlowToTakeIsNotSentAgain(t *testing.T) {
	t.Parallel()
	_, err := followTerms(t.Context(), laggard{}).handle(t.Context(), &pb.TxnRequest{}, func(context.Context, any) (any, error) {
		return nil, context.DeadlineExceeded
	})
	if !errors.Is(err, rpctypes.ErrGRPCTimeout) {
		t.Errorf("it ends with %v", err)
	}
}

// A laggard is a member that applies nothing until it is told to catch up.
type laggard struct{ changed, caughtUp chan struct{} }

func (l laggard) LeaderChangedNotify() <-chan struct{} { return l.changed }

func (l laggard) LinearizableReadNotify(context.Context) error {
	<-l.caughtUp
	return nil
}

func TestTermLastsUntilTheMemberHasCaughtUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		member := laggard{make(chan struct{}), make(chan struct{})}
		first := *followTerms(t.Context(), member).current.Load()
		member.changed <- struct{}{}
		if time.Sleep(time.Minute); first.Err() != nil {
			t.Error("the term has ended while its writes may be committed and not yet applied")
		}
		close(member.caughtUp)
		if synctest.Wait(); first.Err() == nil {
			t.Error("the term goes on")
		}
	})
}
