package etcd

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

func TestStoppingMemberEndsWatchesAndWaitsForASlowWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, Member{})
	client := c.only(0)
	eventually(t, "a connection", func(ctx context.Context) error { return errorOf(client.Get(ctx, "key")) })
	write, err := client.ActiveConnection().NewStream(t.Context(), &grpc.StreamDesc{}, pb.KV_Put_FullMethodName)
	check(t, err)
	watch, err := pb.NewWatchClient(client.ActiveConnection()).Watch(t.Context())
	check(t, err)
	check(t, watch.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte("key")}}}))
	check(t, errorOf(watch.Recv()))
	resuming := client.Watch(t.Context(), "later", clientv3.WithCreatedNotify())
	<-resuming

	check(t, c.members[0].cmd.Process.Signal(syscall.SIGTERM))
	if _, err := watch.Recv(); !errors.Is(rpctypes.Error(err), rpctypes.ErrStopped) {
		t.Errorf("the watch ends with %v", err)
	}
	time.Sleep(2 * time.Second)
	check(t, write.SendMsg(&pb.PutRequest{Key: []byte("key")}))
	check(t, write.RecvMsg(&pb.PutResponse{}))
	if code := c.awaitExit(0); code != 0 {
		t.Errorf("the member exits with %d", code)
	}

	c.start(0)
	eventually(t, "a write", func(ctx context.Context) error { return errorOf(client.Put(ctx, "later", "")) })
	if answer := <-resuming; len(answer.Events) == 0 {
		t.Errorf("etcd's client gives up its watch: %v", answer.Err())
	}
}

// leaderless is the context of a watch that etcd has ended for want of a leader.
type leaderless struct{ context.Context }

func (leaderless) Err() error { return rpctypes.ErrGRPCNoLeader }

func TestWatchSaysThatTheLeaderIsLost(t *testing.T) {
	stream := boundedStream{ctx: leaderless{context.Background()}}
	err := endWatchesWith(t.Context())(nil, stream, &grpc.StreamServerInfo{IsClientStream: true},
		func(any, grpc.ServerStream) error { return rpctypes.ErrGRPCWatchCanceled })
	if !errors.Is(err, rpctypes.ErrGRPCNoLeader) {
		t.Errorf("the watch ends with %v", err)
	}
}
