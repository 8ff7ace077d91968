package syncer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// unroutedCondition is on a Service whose address is not its copy's.
const unroutedCondition = "AddressNotRouted"

func (s *syncer) syncService(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, hosted, err := readPair[corev1.Service](ctx, s, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var wanted *corev1.Service
	var without error
	var version string
	if own != nil {
		version = own.ResourceVersion
		wanted, without = s.Service(own, s.view(ctx))
	}
	if hosted != nil {
		if wait := translate.Reserved(hosted, version, time.Now()); wait > 0 {
			return ctrl.Result{RequeueAfter: wait}, nil
		}
		if wanted == nil || !servesFor(hosted, own) {
			// Its end brings about another pass. So does the change that makes this fail, which may be a reservation.
			return ctrl.Result{}, client.IgnoreNotFound(ignoreConflict(s.host.Delete(ctx, hosted, client.Preconditions{ResourceVersion: &hosted.ResourceVersion})))
		}
	}
	if own == nil {
		return ctrl.Result{}, nil
	}
	wasBalanced := isBalanced(hosted)
	if wanted != nil {
		hosted, err = s.putService(ctx, hosted, wanted)
	}
	err = cmp.Or(client.IgnoreAlreadyExists(err), without)
	refusal := s.refusal(own, err)
	if refusal == "" && err != nil {
		return ctrl.Result{}, err
	}
	if err := updateStatus(ctx, s.tenant, own, func(own *corev1.Service) { reportService(own, hosted, wasBalanced, refusal) }); err != nil {
		return ctrl.Result{}, err
	}
	return outcome(refusal, err)
}

// servesFor says whether a copy is a Service's. One that was reserved for it has its address, and not yet its UID.
func servesFor(hosted, own *corev1.Service) bool {
	_, uid := translate.Original(hosted)
	return own.Spec.ClusterIP == hosted.Spec.ClusterIP || (uid == own.UID || uid == "") && isHeadless(hosted) == isHeadless(own)
}

func isBalanced(hosted *corev1.Service) bool {
	return hosted != nil && hosted.Spec.Type == corev1.ServiceTypeLoadBalancer
}

// putService returns the copy as it is afterwards, or nil. If the host will not expose it, it is at least there for pods. A
// copy that is exposed stays so.
func (s *syncer) putService(ctx context.Context, hosted, wanted *corev1.Service) (*corev1.Service, error) {
	write := func() (*corev1.Service, error) {
		if hosted == nil {
			made := wanted.DeepCopy()
			return made, s.host.Create(ctx, made)
		}
		changed := hosted.DeepCopy()
		return changed, update(ctx, s.host, changed, func(changed *corev1.Service) { translate.UpdateService(changed, wanted) })
	}
	written, err := write()
	if isRefused(err) && wanted.Spec.Type != corev1.ServiceTypeClusterIP && (hosted == nil || hosted.Spec.Type == corev1.ServiceTypeClusterIP) {
		translate.MakeInternal(wanted)
		if internal, failure := write(); failure == nil {
			return internal, err
		}
	}
	if err != nil {
		return hosted, err
	}
	return written, nil
}

// reportService leaves the status of a load balancer that is not the host's to whatever writes it. hosted may be nil.
func reportService(own, hosted *corev1.Service, wasBalanced bool, refusal string) {
	set := func(kind, message string) {
		if message == "" {
			meta.RemoveStatusCondition(&own.Status.Conditions, kind)
			return
		}
		meta.SetStatusCondition(&own.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind, Message: message})
	}
	var unrouted string
	if hosted != nil && hosted.Spec.ClusterIP != own.Spec.ClusterIP {
		unrouted = fmt.Sprintf("Pods reach this Service by its name, or at %s. Create it again without spec.clusterIP to give it an address that answers.", hosted.Spec.ClusterIP)
	}
	set(translate.Refused, refusal)
	set(unroutedCondition, unrouted)
	if hosted != nil && isBalanced(own) && (wasBalanced || isBalanced(hosted)) {
		own.Status.LoadBalancer = hosted.Status.LoadBalancer
	}
}

// addressOf is for a new pod, whose variables must name a Service that was made a moment before it. It is empty if the
// Service has none on the host, and can have none.
func (s *syncer) addressOf(ctx context.Context, own *corev1.Service) (string, error) {
	key := client.ObjectKeyFromObject(own)
	if imported := s.view(ctx).Import(key); imported != nil && translate.IsStandIn(own) && !translate.IsAPI(own) {
		return imported.ClusterIP, nil
	} else if !translate.HasCopy(own) {
		return "", nil
	}
	hosted, err := get[corev1.Service](ctx, s.host, s.hostKey(key))
	if err == nil && hosted == nil && !meta.IsStatusConditionTrue(own.Status.Conditions, translate.Refused) {
		if _, err = s.syncService(ctx, ctrl.Request{NamespacedName: key}); err == nil {
			hosted, err = get[corev1.Service](ctx, s.host.live, s.hostKey(key))
		}
	}
	switch {
	case hosted == nil:
		return "", err
	case !servesFor(hosted, own):
		return "", fmt.Errorf("the copy of Service %s is being replaced", key)
	}
	return hosted.Spec.ClusterIP, nil
}
