package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// tenantIndex starts a key for each tenant that has its access. The lists of users and of roles cannot tell, since
	// a tenant is in both before the one is given the other.
	tenantIndex = "/apistack/tenants/"
	// deleteBatch bounds how long one deletion holds up the writes of other tenants.
	deleteBatch = 1000
)

// tenantRange is the prefix of all that a tenant may write. The slash keeps t1 out of t10.
func tenantRange(id string) (string, error) {
	if id == "" || strings.Contains(id, "/") {
		return "", fmt.Errorf("%q cannot be the ID of a tenant: it must be one segment of a path", id)
	}
	return string(TenantRoot(id)) + "/", nil
}

// AddTenant lets the certificate of TenantUser(id) use the keys under TenantRoot(id). It is safe to repeat.
func (c *Client) AddTenant(ctx context.Context, id string) error {
	prefix, err := tenantRange(id)
	if err != nil {
		return err
	}
	name := TenantUser(id)
	if _, err := c.RoleAdd(ctx, name); err != nil && !errors.Is(err, rpctypes.ErrRoleAlreadyExist) {
		return fmt.Errorf("adding the etcd role %s: %w", name, err)
	}
	if _, err := c.RoleGrantPermission(ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)); err != nil {
		return fmt.Errorf("letting the etcd role %s use %s: %w", name, prefix, err)
	}
	if _, err := c.RoleGrantPermission(ctx, name, compactRevKey, "", clientv3.PermissionType(clientv3.PermRead)); err != nil {
		return fmt.Errorf("letting the etcd role %s read %s: %w", name, compactRevKey, err)
	}
	if err := c.ensureUser(ctx, name, name); err != nil {
		return err
	}
	if _, err := c.Put(ctx, tenantIndex+id, ""); err != nil {
		return fmt.Errorf("recording the tenant %s: %w", id, err)
	}
	return nil
}

// Tenants returns, in order, the IDs for which AddTenant has finished and RemoveTenant has not begun.
func (c *Client) Tenants(ctx context.Context) ([]string, error) {
	index, err := c.Get(ctx, tenantIndex, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("listing etcd's tenants: %w", err)
	}
	var ids []string
	for _, entry := range index.Kvs {
		ids = append(ids, strings.TrimPrefix(string(entry.Key), tenantIndex))
	}
	return ids, nil
}

// BarTenant ends a tenant's access until the next AddTenant. It is safe to repeat.
func (c *Client) BarTenant(ctx context.Context, id string) error {
	if _, err := c.UserDelete(ctx, TenantUser(id)); err != nil && !errors.Is(err, rpctypes.ErrUserNotFound) {
		return fmt.Errorf("deleting the etcd user %s: %w", TenantUser(id), err)
	}
	return nil
}

// RemoveTenant ends a tenant's access and then deletes its keys. It is safe to repeat, and works when etcd is full.
func (c *Client) RemoveTenant(ctx context.Context, id string) error {
	prefix, err := tenantRange(id)
	if err != nil {
		return err
	}
	if _, err := c.Delete(ctx, tenantIndex+id); err != nil {
		return fmt.Errorf("forgetting the tenant %s: %w", id, err)
	}
	if err := c.BarTenant(ctx, id); err != nil {
		return err
	}
	name := TenantUser(id)
	if _, err := c.RoleDelete(ctx, name); err != nil && !errors.Is(err, rpctypes.ErrRoleNotFound) {
		return fmt.Errorf("deleting the etcd role %s: %w", name, err)
	}
	if err := c.deletePrefix(ctx, prefix); err != nil {
		return fmt.Errorf("deleting the keys under %s: %w", prefix, err)
	}
	return nil
}

func (c *Client) deletePrefix(ctx context.Context, prefix string) error {
	for {
		batch, err := c.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(deleteBatch))
		if err != nil || len(batch.Kvs) == 0 {
			return err
		}
		if _, err := c.Delete(ctx, prefix, clientv3.WithRange(after(batch.Kvs[len(batch.Kvs)-1].Key))); err != nil {
			return err
		}
	}
}

// after is the first key that sorts after key.
func after(key []byte) string { return string(key) + "\x00" }
