package apiserverstack

import (
	"context"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/background"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/content"
	"apistack.dev/apistack/controllers/internal/hostview"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/registry"
	"apistack.dev/apistack/controllers/internal/rollout"
	"apistack.dev/apistack/controllers/internal/scope"
	"apistack.dev/apistack/controllers/internal/stackmetrics"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

// A fleet is what the operator holds in memory for all stacks together.
type fleet struct {
	hostnames registry.Registry[string]
	wakePorts registry.Registry[int32]
	wave      rollout.Wave
	views     hostview.Publisher

	rewrites          background.Runner
	bootstrap, addons background.Applier
	builds            content.Builds
	deadline          outcome.ProgressDeadline
	claimingCA        sync.Mutex

	loading sync.Mutex
	loaded  bool
}

// load reads, once, what the last operator gave out. A cache may not have its last writes yet.
func (f *fleet) load(ctx context.Context, operator scope.Operator) error {
	f.loading.Lock()
	defer f.loading.Unlock()
	if f.loaded {
		return nil
	}
	var stacks v1alpha1.ApiServerStackList
	if err := operator.Live.List(ctx, &stacks); err != nil {
		return fmt.Errorf("listing stacks: %w", err)
	}
	for i := range stacks.Items {
		stack := &stacks.Items[i]
		key := client.ObjectKeyFromObject(stack)
		f.hostnames.Take(key, stack.Status.Hostname)
		f.wakePorts.Take(key, stack.Status.Gateway.WakePort)
		servers, err := child.Get[appsv1.Deployment](ctx, operator.Client, key.Namespace, workload.For(stack).Name(workload.APIServer))
		if err != nil {
			return err
		}
		f.wave.Resume(key, &stack.Status, servers, operator.Image)
	}
	f.loaded = true
	return nil
}

// notify has a stack reconciled as soon as its background work has ended, or the wave may have room for it.
func (f *fleet) notify(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	enqueue := func(stack types.NamespacedName) { queue.Add(ctrl.Request{NamespacedName: stack}) }
	f.wave.Notify, f.rewrites.Notify, f.bootstrap.Notify, f.addons.Notify = enqueue, enqueue, enqueue, enqueue
	return nil
}

func (f *fleet) stopWork(stack types.NamespacedName) {
	f.rewrites.Stop(stack)
	f.bootstrap.Forget(stack)
	f.addons.Forget(stack)
}

// forget is for a stack that has gone.
func (f *fleet) forget(stack types.NamespacedName) {
	f.stopWork(stack)
	f.hostnames.Release(stack)
	f.wakePorts.Release(stack)
	f.wave.Forget(stack)
	f.views.Forget(translate.Name(stack.Namespace, stack.Name))
	f.deadline.Forget(stack)
	stackmetrics.Forget(stack)
}
