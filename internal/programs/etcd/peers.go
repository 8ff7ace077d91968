package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

// etcd's raft transport reads its CAs once and takes no dialer. So it is given a local socket for each other member,
// and we relay what it says there over TLS.

// complaintInterval spaces the reports of one lasting problem.
const complaintInterval = 10 * time.Second

// enterRunDir is needed because a peer URL cannot hold the path of its socket. It returns the member with paths that
// mean what they meant before.
func (m Member) enterRunDir() (Member, error) {
	for _, path := range []*string{&m.DataDir, &m.PKIDir, &m.SizeFile} {
		if *path == "" {
			continue
		}
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return m, err
		}
	}
	if err := os.MkdirAll(m.RunDir, 0o700); err != nil {
		return m, err
	}
	return m, os.Chdir(m.RunDir)
}

// startRelays returns what stops them. They outlast ctx, since a member that is stopping still needs its peers.
func (m Member) startRelays(ctx context.Context, log *zap.Logger) (context.CancelFunc, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	for index, address := range m.Peers {
		if index == m.Index {
			continue
		}
		listener, err := listenOnSocket(ctx, peerSocket(index))
		if err != nil {
			stop()
			return nil, fmt.Errorf("making a socket in %s: %w", m.RunDir, err)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go m.relayAll(ctx, log, listener, address)
	}
	return stop, nil
}

func listenOnSocket(ctx context.Context, path string) (net.Listener, error) {
	// A member that was killed leaves its sockets behind.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return new(net.ListenConfig).Listen(ctx, "unix", path)
}

func (m Member) relayAll(ctx context.Context, log *zap.Logger, listener net.Listener, address string) {
	// etcd sees only a closed socket, so the cause is ours to tell.
	complaints := rate.Sometimes{Interval: complaintInterval}
	complain := func(err error) {
		complaints.Do(func() { log.Warn("cannot reach a member", zap.String("address", address), zap.Error(err)) })
	}
	dial := outlivingOutages(func() (net.Conn, error) { return m.dialPeer(ctx, address, connectTimeout) })
	for {
		local, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			complain(err)
			time.Sleep(retryInterval)
			continue
		}
		go func() {
			defer func() { _ = local.Close() }()
			remote, err := dial()
			if err != nil {
				complain(err)
				return
			}
			splice(local, remote)
		}()
	}
}

// outlivingOutages repeats a dial that has failed after a later one has succeeded. etcd would take the member for
// disconnected until one of its streams next broke, and meanwhile refuse to add or remove another.
func outlivingOutages(dial func() (net.Conn, error)) func() (net.Conn, error) {
	var successes atomic.Uint64
	return func() (net.Conn, error) {
		before := successes.Load()
		conn, err := dial()
		if err != nil && successes.Load() != before {
			conn, err = dial()
		}
		if err == nil {
			successes.Add(1)
		}
		return conn, err
	}
}

// splice copies both ways until either ends. Raft takes care of what is lost.
func splice(local, remote net.Conn) {
	go func() {
		_, _ = io.Copy(remote, local)
		_ = remote.Close()
	}()
	_, _ = io.Copy(local, remote)
}

func (m Member) dialPeer(ctx context.Context, address string, timeout time.Duration) (net.Conn, error) {
	// Without these probes, a stream from a node that has vanished would be waited on for minutes.
	probes := net.KeepAliveConfig{Enable: true, Idle: 3 * time.Second, Interval: time.Second, Count: 3}
	plain, err := (&net.Dialer{Timeout: timeout, KeepAliveConfig: probes}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	config, err := m.dialerTLS()
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secure := tls.Client(plain, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = plain.Close() // A handshake that timed out has closed it already.
		return nil, err
	}
	return secure, nil
}

// servePeers serves etcd's peer API until peers is closed.
func (m Member) servePeers(peers *http.Server, server *etcdserver.EtcdServer) error {
	listener, err := transport.NewListenerWithOpts(m.PeerAddress, "http", transport.WithTimeout(rafthttp.ConnReadTimeout, rafthttp.ConnWriteTimeout))
	if err != nil {
		return fmt.Errorf("listening for peers: %w", err)
	}
	peers.Handler = etcdhttp.NewPeerHandler(server.Logger(), server)
	go func() { _ = peers.Serve(tls.NewListener(listener, &tls.Config{GetConfigForClient: m.peerListenerTLS})) }()
	return nil
}
