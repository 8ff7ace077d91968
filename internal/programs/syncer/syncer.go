package syncer

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// refusalPause is the time until the host is asked again for what it has refused. A quota may have room by then.
const refusalPause = 10 * time.Second

// A syncer is what the controllers and servers share. In their code, own is an object of the tenant's, and hosted its
// copy.
type syncer struct {
	translate.Translator
	*viewer
	tenant, host side
	// metrics is the host's.
	metrics metricsclient.MetricsV1beta1Interface
	// unserved are the optional kinds that the stack does without.
	unserved sets.Set[reflect.Type]
	// recorder writes to the tenant.
	recorder events.EventRecorder
	// nameserver is the address of the syncer's Service, apiHost the name of the stack's, and owner the namespace's UID.
	nameserver netip.Addr
	apiHost    string
	owner      types.UID
}

// A side is one of the two APIs. Its Client reads from the cache.
type side struct {
	client.Client
	live  client.Reader
	cache cache.Cache
}

func sideOf(c cluster.Cluster) side { return side{c.GetClient(), c.GetAPIReader(), c.GetCache()} }

// An object is a pointer to a kind.
type object[T any] interface {
	*T
	client.Object
}

// get returns nil for an object that does not exist.
func get[T any, O object[T]](ctx context.Context, from client.Reader, key client.ObjectKey) (O, error) {
	found := O(new(T))
	if err := from.Get(ctx, key, found); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return found, nil
}

// serves says whether the stack has a kind.
func (s *syncer) serves(kind client.Object) bool { return !s.unserved.Has(reflect.TypeOf(kind)) }

func (s *syncer) hostKey(own client.ObjectKey) client.ObjectKey {
	return client.ObjectKey{Namespace: s.Namespace, Name: translate.Name(own.Namespace, own.Name)}
}

// readPair returns an object and its copy. Unless they match, both come from the APIs themselves: a cache that is
// behind, or has lost its API, must never be why something is deleted or run twice.
func readPair[T any, O object[T]](ctx context.Context, s *syncer, key client.ObjectKey) (own, hosted O, err error) {
	for _, from := range [][2]client.Reader{{s.host, s.tenant}, {s.host.live, s.tenant.live}} {
		// In this order, the copy cannot be newer than the original.
		if hosted, err = get[T, O](ctx, from[0], s.hostKey(key)); err != nil {
			return nil, nil, err
		}
		if own, err = get[T, O](ctx, from[1], key); err != nil || own != nil && hosted != nil && isCopy(hosted, own) {
			break
		}
	}
	return own, hosted, err
}

func isCopy(hosted, own client.Object) bool {
	_, uid := translate.Original(hosted)
	return uid == own.GetUID()
}

func terminating(object client.Object) bool { return object.GetDeletionTimestamp() != nil }

// remove deletes an object, and never a successor that has taken its name.
func (s side) remove(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	return client.IgnoreNotFound(ignoreConflict(s.Delete(ctx, object, append(options, client.Preconditions{UID: new(object.GetUID())})...)))
}

// ignoreConflict is for an object that is watched. The change that made the conflict brings about another pass.
func ignoreConflict(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// update writes what edit changes in an object, if anything.
func update[O client.Object](ctx context.Context, to side, object O, edit func(O)) error {
	return patch(object, edit, func(change client.Patch) error { return to.Patch(ctx, object, change) })
}

func updateStatus[O client.Object](ctx context.Context, to side, object O, edit func(O)) error {
	return patch(object, edit, func(change client.Patch) error { return to.Status().Patch(ctx, object, change) })
}

func patch[O client.Object](object O, edit func(O), send func(client.Patch) error) error {
	before, _ := object.DeepCopyObject().(O)
	if edit(object); equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	before.SetUID("") // The patch then holds the UID, and fails on a successor.
	return client.IgnoreNotFound(send(client.MergeFrom(before)))
}

// refusal returns the tenant's version of an error that trying again at once will not cure, and records it as an
// event. For any other error it returns "".
func (s *syncer) refusal(own client.Object, err error) string {
	if _, ours := errors.AsType[*translate.Refusal](err); !ours && !isRefused(err) {
		return ""
	}
	message := s.Renamer(own).Replace(err.Error())
	s.warn(own, translate.Refused, message)
	return message
}

func isRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (s *syncer) warn(own client.Object, reason, message string) {
	// An event takes 1,024 bytes.
	s.recorder.Eventf(own, nil, corev1.EventTypeWarning, reason, "Sync", "%s", strings.ToValidUTF8(message[:min(len(message), 1000)], ""))
}

// soonest passes over a zero, which stands for never.
func soonest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// outcome is the result of a pass that ended in err, which refusal has turned into a message or not.
func outcome(refusal string, err error) (ctrl.Result, error) {
	if _, ours := errors.AsType[*translate.Refusal](err); ours {
		return ctrl.Result{RequeueAfter: 30 * refusalPause}, nil // Little but a change to the object cures it.
	} else if refusal != "" {
		return ctrl.Result{RequeueAfter: refusalPause}, nil
	}
	return ctrl.Result{}, err
}

// mirror keeps the copy of an object of a kind that holds no data, and so can be deleted and made again. wanted may be
// nil. It returns the copy, if there is one.
func mirror[T any, O object[T]](ctx context.Context, s *syncer, own, hosted, wanted O, edit func(hosted, wanted O)) (O, error) {
	if hosted != nil && (wanted == nil || !isCopy(hosted, own)) {
		return nil, s.host.remove(ctx, hosted) // Its end brings about another pass.
	}
	var err error
	switch {
	case wanted == nil:
	case hosted == nil:
		if err = s.host.Create(ctx, wanted); err == nil {
			hosted = wanted
		}
	default:
		err = update(ctx, s.host, hosted, func(hosted O) { edit(hosted, wanted) })
	}
	return hosted, err
}
