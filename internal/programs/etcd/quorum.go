package etcd

import (
	"context"
	"net"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.uber.org/zap"
)

const (
	// leaderlessPatience outlasts an election, and one that has to be repeated.
	leaderlessPatience = 3 * time.Second
	leaderPoll         = 250 * time.Millisecond
)

// A door is a member's listener for clients. It is shut while the member is cut off from its cluster: a client that
// came through a Service has no other way to learn that it should try another member.
type door struct {
	net.Listener

	mu   sync.Mutex
	shut bool
	open map[*visit]struct{}
}

type visit struct {
	net.Conn
	door *door
}

func (d *door) Accept() (net.Conn, error) {
	for {
		connection, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if v := (&visit{connection, d}); d.admit(v) {
			return v, nil
		}
		_ = connection.Close() // Nothing was said on it.
	}
}

func (d *door) admit(v *visit) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.shut {
		d.open[v] = struct{}{}
	}
	return !d.shut
}

func (v *visit) Close() error {
	v.door.mu.Lock()
	defer v.door.mu.Unlock()
	delete(v.door.open, v)
	return v.Conn.Close()
}

// set reports whether that was a change.
func (d *door) set(shut bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if shut {
		for v := range d.open {
			_ = v.Conn.Close() // gRPC notices, and closes the visit.
		}
	}
	was := d.shut
	d.shut = shut
	return was != shut
}

// follow runs until ctx ends.
func (d *door) follow(ctx context.Context, log *zap.Logger, server *etcdserver.EtcdServer) {
	// Counted and not timed, so that a process that was paused does not take the pause for a lack of a leader.
	for without := time.Duration(0); pause(ctx, leaderPoll) == nil; {
		if without += leaderPoll; server.Lead() != 0 {
			without = 0
		}
		if shut := without > leaderlessPatience; d.set(shut) && shut {
			log.Warn("this member has no leader, and sends its clients away until it has one")
		}
	}
}
