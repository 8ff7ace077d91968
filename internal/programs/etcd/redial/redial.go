// Package redial reaches etcd through a Service, which leads to a member on a lost node for most of a minute.
package redial

import (
	"context"
	"errors"
	"net"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// firstTimeout doubles with each further try.
const firstTimeout = 500 * time.Millisecond

// Dial tries a new connection whenever one gets no answer.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return redialing(new(net.Dialer).DialContext)(ctx, network, address)
}

func redialing(dial utilnet.DialFunc) utilnet.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		for timeout := firstTimeout; ; timeout *= 2 {
			try, cancel := context.WithTimeout(ctx, timeout)
			conn, err := dial(try, network, address)
			cancel()
			if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil {
				return conn, err
			}
		}
	}
}
