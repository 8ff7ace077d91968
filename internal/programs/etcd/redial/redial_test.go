package redial

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySilenceIsDialledAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		_, err := redialing(func(ctx context.Context, _, _ string) (net.Conn, error) {
			if tries++; tries < 5 {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return nil, syscall.ECONNREFUSED
		})(ctx, "tcp", "etcd:2379")
		if !errors.Is(err, syscall.ECONNREFUSED) || tries != 5 {
			t.Errorf("got %v after %d tries", err, tries)
		}
	})
}
