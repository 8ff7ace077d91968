package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"apistack.dev/apistack/internal/programs/etcd/redial"
)

const (
	connectTimeout = 3 * time.Second
	// callAttempts is enough for a read to get past a change of leader, or a call past a burst of new tenants, and is
	// spent within half a second when nothing listens.
	callAttempts = 20
)

// The alarms that Health reports.
const (
	AlarmNoSpace = "NOSPACE"
	AlarmCorrupt = "CORRUPT"
)

// A Client administers an etcd.
type Client struct {
	*clientv3.Client
	identity *tls.Config
}

// Dial returns at once. While no endpoint can be reached, calls fail with the cause instead of waiting for one.
// If identity has a ServerName, every endpoint is verified against that.
func Dial(endpoints []string, identity *tls.Config) (*Client, error) {
	return connect(endpoints, identity)
}

// DialService is Dial for members behind a Service of this cluster. A write is not repeated, so it must not meet a silent one.
func DialService(endpoints []string, identity *tls.Config) (*Client, error) {
	return connect(endpoints, identity, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return redial.Dial(ctx, "tcp", address)
	}))
}

func connect(endpoints []string, identity *tls.Config, options ...grpc.DialOption) (*Client, error) {
	options = append(options,
		grpc.WithChainUnaryInterceptor(failFast),
		// By default, gRPC would go on failing for up to two minutes after etcd is back.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}))
	if identity != nil && identity.ServerName != "" {
		// gRPC overwrites the ServerName with the host of each endpoint.
		options = append(options, grpc.WithAuthority(identity.ServerName))
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  identity,
		DialOptions:          options,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		MaxUnaryRetries:      callAttempts,
		Logger:               zap.NewNop(),
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd at %q: %w", endpoints, err)
	}
	return &Client{Client: client, identity: identity}, nil
}

func failFast(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, reply, connection, append(options, grpc.WaitForReady(false))...)
}

// close is for a client that has done its work, after which nothing can be done about an error.
func (c *Client) close() { _ = c.Close() }

// Health is the state of an etcd that has a quorum.
type Health struct {
	ClusterID uint64
	Revision  int64
	// Size is that of one member's database, and counts against Quota. SizeInUse leaves out its free pages.
	// Before 3.6, etcd does not tell its Quota.
	Size, SizeInUse, Quota int64
	// Members counts those that vote.
	Members int
	// Alarms are sorted and unique.
	Alarms []string
	// VolumeFull is set if it is the member's volume that has no room, whatever is left of the quota.
	VolumeFull bool
}

// Full reports whether etcd refuses writes for lack of space.
func (h Health) Full() bool { return slices.Contains(h.Alarms, AlarmNoSpace) }

// Health returns an error unless there is a quorum. It writes nothing, not even to the raft log.
func (c *Client) Health(ctx context.Context) (Health, error) {
	ctx = clientv3.WithRequireLeader(ctx)
	// The revision in a status may be that of a member that lags.
	read, err := c.Get(ctx, compactRevKey, clientv3.WithCountOnly())
	if err != nil {
		return Health{}, fmt.Errorf("reading from etcd: %w", err)
	}
	list, err := c.MemberList(ctx)
	if err != nil {
		return Health{}, fmt.Errorf("listing etcd's members: %w", err)
	}
	status, err := c.status(ctx)
	if err != nil {
		return Health{}, err
	}
	health := healthOf(status)
	health.Revision = read.Header.Revision
	for _, member := range list.Members {
		if !member.IsLearner {
			health.Members++
		}
	}
	return health, nil
}

// status asks any member. Client.Status would open a connection for each call.
func (c *Client) status(ctx context.Context) (*pb.StatusResponse, error) {
	status, err := clientv3.RetryMaintenanceClient(c.Client, c.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("asking etcd for its status: %w", clientv3.ContextError(ctx, err))
	}
	return status, nil
}

// healthOf is what one member knows by itself.
func healthOf(status *pb.StatusResponse) Health {
	health := Health{
		ClusterID: status.Header.ClusterId,
		Revision:  status.Header.Revision,
		Size:      status.DbSize,
		SizeInUse: status.DbSizeInUse,
		Quota:     status.DbSizeQuota,
	}
	reports := func(text string) bool {
		return slices.ContainsFunc(status.Errors, func(problem string) bool { return strings.Contains(problem, text) })
	}
	health.VolumeFull = reports(ErrVolumeFull.Error())
	for _, alarm := range []string{AlarmCorrupt, AlarmNoSpace} {
		if reports(alarm) {
			health.Alarms = append(health.Alarms, alarm)
		}
	}
	return health
}
