package etcd

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
)

// A guard refuses what etcd would let through to its own harm or a tenant's.
type guard struct {
	Member
	server *etcdserver.EtcdServer
	pacer  pacer
	term   *term
	// uncounted is about how much has been written since the size of the database was last brought up to date.
	uncounted atomic.Int64
}

func (m Member) newGuard(ctx context.Context, server *etcdserver.EtcdServer) *guard {
	return &guard{Member: m, server: server, pacer: pacer{quota: m.quota(), paidUntil: map[string]time.Time{}}, term: followTerms(ctx, server)}
}

func (g *guard) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	switch request := request.(type) {
	case *pb.PutRequest, *pb.DeleteRangeRequest, *pb.TxnRequest:
		if err := g.admitWrite(ctx, request); err != nil {
			return nil, err
		}
		return g.term.handle(ctx, request, handle)
	case *pb.DefragmentRequest:
		if err := g.room(g.server).checkCopy(); err != nil && g.requireAdmin(ctx) == nil {
			return nil, err
		}
	case *pb.LeaseGrantRequest:
		// A lease has no owner. While it has no keys, anyone who knows its ID can revoke it, or attach a key and so make
		// it useless to the tenant that asked for it. So IDs are secret: random where etcd counts up, and never listed.
		if err := g.requireAdmin(ctx); err != nil && (request.ID != 0 || !errors.Is(err, auth.ErrPermissionDenied)) {
			return nil, rpctypes.ErrGRPCPermissionDenied
		}
		if request.ID == 0 {
			request.ID = randomLeaseID()
		}
		// An API server asks for one in the course of writing an event. Its client repeats a grant that is unanswered.
		return g.term.handle(ctx, request, handle)
	case *pb.LeaseLeasesRequest:
		if g.requireAdmin(ctx) != nil {
			return nil, rpctypes.ErrGRPCPermissionDenied
		}
	case *pb.StatusRequest:
		// etcd panics if asked for the status of a member that has just been removed.
		if !g.server.IsMemberExist(g.server.MemberID()) {
			return nil, rpctypes.ErrGRPCStopped
		}
		response, err := handle(ctx, request)
		if status, ok := response.(*pb.StatusResponse); ok && err == nil {
			g.room(g.server).describe(status)
		}
		return response, err
	}
	return handle(ctx, request)
}

// requireAdmin returns auth.ErrPermissionDenied for a tenant, and other errors for those who are no user at all.
func (g *guard) requireAdmin(ctx context.Context) error {
	caller, err := g.server.AuthInfoFromCtx(ctx)
	if err != nil {
		return err
	}
	return g.server.AuthStore().IsAdminPermitted(caller)
}

func randomLeaseID() int64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return int64(binary.BigEndian.Uint64(id[:]) >> 1)
}

// keepFinishedRanges keeps the arrival of one tenant from failing the lists of the others. After it has sent the whole
// of a range, etcd reports an error if any user or role has changed meanwhile, and clients do not retry streams.
func keepFinishedRanges(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if info.FullMethod != pb.KV_RangeStream_FullMethodName {
		return handle(service, stream)
	}
	tracked := &rangeStream{ServerStream: stream}
	if err := handle(service, tracked); !tracked.finished || !errors.Is(err, rpctypes.ErrGRPCAuthOldRevision) {
		return err
	}
	return nil
}

type rangeStream struct {
	grpc.ServerStream
	finished bool
}

func (s *rangeStream) SendMsg(message any) error {
	err := s.ServerStream.SendMsg(message)
	if chunk, ok := message.(*pb.RangeStreamResponse); ok && err == nil {
		s.finished = chunk.GetRangeResponse().GetHeader() != nil // Only the last chunk has one.
	}
	return err
}
