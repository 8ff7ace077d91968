package syncer

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// A viewer follows the ConfigMap in which the operator describes the host.
type viewer struct {
	// from caches only that.
	from side
	key  client.ObjectKey

	mu      sync.Mutex
	version string
	last    translate.View
}

// view must not be changed. If the ConfigMap is missing or damaged, it is the last that was read: to take it for empty
// would remove the tenant's nodes and load balancers.
func (v *viewer) view(ctx context.Context) translate.View {
	v.mu.Lock()
	defer v.mu.Unlock()
	var stored corev1.ConfigMap
	if v.from.Get(ctx, v.key, &stored, client.UnsafeDisableDeepCopy) == nil && stored.ResourceVersion != v.version {
		if err := v.read(&stored); err != nil {
			klog.ErrorS(err, "Going on with the earlier view of the host")
		}
	}
	return v.last
}

func (v *viewer) read(stored *corev1.ConfigMap) error {
	v.version = stored.ResourceVersion
	view, err := translate.DecodeView(stored)
	if err == nil {
		v.last = view
	}
	return err
}

// onView has each new view queue some keys.
func (v *viewer) onView(keys func(context.Context) []client.ObjectKey) source.Source {
	return on(v.from, &corev1.ConfigMap{}, func(ctx context.Context, _ *corev1.ConfigMap) []client.ObjectKey { return keys(ctx) })
}
