package syncer

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// standIns keeps the objects of one kind that show the tenant something of the host's. An object that the tenant has made
// is left alone, even if it has a wanted name.
type standIns[T any, O object[T]] struct {
	*syncer
	// wanted returns nil for a name that should have none.
	wanted func(context.Context, client.ObjectKey) (O, error)
	edit   func(own, wanted O)
}

func (k standIns[T, O]) sync(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, err := get[T, O](ctx, k.tenant, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	wanted, err := k.wanted(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, k.keep(ctx, own, wanted)
}

// keep takes objects that may be nil.
func (k standIns[T, O]) keep(ctx context.Context, own, wanted O) error {
	switch {
	case own == nil && wanted == nil:
		return nil
	case own == nil:
		translate.MarkStandIn(wanted)
		return client.IgnoreAlreadyExists(k.tenant.Create(ctx, wanted))
	case !translate.IsStandIn(own):
		// A label that was copied along would have the operator delete the object when the stack leaves the mode.
		return update(ctx, k.tenant, own, func(own O) { delete(own.GetLabels(), translate.StandInLabel) })
	case terminating(own):
		// They wait for a controller that the stack does not run, or keep a range unusable while it has addresses.
		return update(ctx, k.tenant, own, func(own O) { own.SetFinalizers(nil) })
	case wanted == nil:
		return k.tenant.remove(ctx, own)
	}
	err := update(ctx, k.tenant, own, func(own O) { k.edit(own, wanted) })
	if apierrors.IsInvalid(err) {
		return k.tenant.remove(ctx, own) // The field cannot change. The object's end brings about another pass.
	}
	return err
}

// keysOf are those of some objects.
func keysOf[T any, O object[T]](objects []T) (keys []client.ObjectKey) {
	for i := range objects {
		keys = append(keys, client.ObjectKeyFromObject(O(&objects[i])))
	}
	return keys
}
