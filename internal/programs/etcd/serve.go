package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

// stopTimeout outlasts the seven seconds that etcd gives a write.
const stopTimeout = 10 * time.Second

// serveClients serves until ctx ends. Until it is called the port is closed, so that clients turn to other members.
func (m Member) serveClients(ctx context.Context, log *zap.Logger, server *etcdserver.EtcdServer, probes *probes) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.Address)
	if err != nil {
		return fmt.Errorf("listening for clients: %w", err)
	}
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	watching, endWatches := context.WithCancel(serving)
	if m.replicated() {
		d := &door{Listener: listener, open: map[*visit]struct{}{}}
		go d.follow(serving, log, server)
		listener = d
	}
	clients := v3rpc.Server(server, &tls.Config{GetConfigForClient: m.clientListenerTLS}, m.newGuard(serving, server).intercept,
		grpc.ChainStreamInterceptor(keepFinishedRanges, endWatchesWith(watching)),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime}))
	defer func() {
		defer time.AfterFunc(stopTimeout, clients.Stop).Stop()
		endWatches()
		clients.GracefulStop()
	}()
	failed := make(chan error, 1)
	go func() { failed <- clients.Serve(listener) }()

	probes.serving.Store(server)
	select {
	case err := <-failed:
		return fmt.Errorf("serving clients: %w", err)
	case <-ctx.Done():
	}
	probes.serving.Store(nil)

	if !errors.Is(context.Cause(ctx), errRemoved) && otherVoters(server) > 0 {
		if err := server.TryTransferLeadershipOnShutdown(); err != nil {
			log.Warn("cannot hand over leadership", zap.Error(err))
		}
		if !errors.Is(context.Cause(ctx), ErrMemberCorrupt) {
			time.Sleep(m.ShutdownDelay)
		}
	}
	return context.Cause(ctx)
}

// endWatchesWith sends watches and lease renewals, which never finish, to another member when watching ends. So a member
// that stops can wait for all other calls.
func endWatchesWith(watching context.Context) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		switch {
		case !info.IsClientStream:
			return handle(service, stream)
		case watching.Err() != nil:
			return rpctypes.ErrGRPCStopped
		}
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(watching, cancel)()
		switch err := handle(service, boundedStream{stream, ctx}); {
		case watching.Err() != nil:
			return rpctypes.ErrGRPCStopped
		case errors.Is(stream.Context().Err(), rpctypes.ErrGRPCNoLeader):
			return rpctypes.ErrGRPCNoLeader // etcd's context says so, but one derived from it is merely cancelled.
		default:
			return err
		}
	}
}

type boundedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s boundedStream) Context() context.Context { return s.ctx }
