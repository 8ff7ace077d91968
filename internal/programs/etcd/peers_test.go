package etcd

import (
	"net"
	"os"
	"testing"
)

func TestADialDoesNotFailAfterALaterOneHasSucceeded(t *testing.T) {
	var dial func() (net.Conn, error)
	attempts := 0
	dial = outlivingOutages(func() (net.Conn, error) {
		switch attempts++; attempts {
		case 1:
			return nil, os.ErrDeadlineExceeded
		case 2: // The member comes back while this one hangs.
			_, err := dial()
			check(t, err)
			return nil, os.ErrDeadlineExceeded
		}
		return &net.TCPConn{}, nil
	})
	if _, err := dial(); err == nil || attempts != 1 {
		t.Fatalf("during an outage, a dial got %v after %d attempts", err, attempts)
	}
	if _, err := dial(); err != nil {
		t.Errorf("etcd is told of an outage that has ended: %v", err)
	}
}
