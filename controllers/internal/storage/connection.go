package storage

import (
	"context"
	"time"

	"apistack.dev/apistack/controllers/internal/members"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/programs/transfer"
	"apistack.dev/apistack/internal/render/workload"
)

// A connection leads to a location that servers can be started on.
type connection struct {
	location state.Location
	backend  workload.Backend
	// since is when its etcd began to serve, and zero if it does not.
	since time.Time
	// dial connects as an administrator.
	dial func() (*etcd.Client, error)
}

func (c *connection) up() bool { return c != nil && !c.since.IsZero() }

func (c *connection) do(ctx context.Context, work func(context.Context, *etcd.Client) error) error {
	return members.Do(ctx, c.dial, work)
}

func (c *connection) health(ctx context.Context) (etcd.Health, error) {
	return members.Health(ctx, c.dial)
}

// forgetHistory makes a client that asks for an earlier revision list again. It would otherwise be told of the filling
// of the location, as if that were what had happened since.
func (c *connection) forgetHistory(ctx context.Context, filled transfer.Result) error {
	return c.do(ctx, func(ctx context.Context, client *etcd.Client) error { return client.ForgetBefore(ctx, filled.Floor+1) })
}

// lift lets writes go on, if a move or restore with this ID has paused them.
func (c *connection) lift(ctx context.Context, id string) error {
	return c.do(ctx, func(ctx context.Context, client *etcd.Client) error {
		return transfer.Lift(ctx, client.Client, c.backend.Root(), id)
	})
}

// closeToServers has etcd refuse every request of the stack's API servers, also on the connections that they have.
func (c *connection) closeToServers(ctx context.Context) error {
	return c.do(ctx, func(ctx context.Context, client *etcd.Client) error {
		if c.location.Store == "" {
			return client.EnableAuth(ctx, pki.OperatorUser)
		}
		return client.BarTenant(ctx, c.location.Range)
	})
}

// openToServers undoes closeToServers.
func (c *connection) openToServers(ctx context.Context) error {
	return c.do(ctx, func(ctx context.Context, client *etcd.Client) error {
		if c.location.Store == "" {
			_, err := client.AuthDisable(ctx)
			return err
		}
		return client.AddTenant(ctx, c.location.Range)
	})
}
