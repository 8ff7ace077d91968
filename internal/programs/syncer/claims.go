package syncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// claimFinalizer holds a claim until its copy has gone. A volume is deleted only for a claim that is seen being
// deleted, never for one that is missing: the stack may have been restored from an earlier backup.
const claimFinalizer = "apistack.dev/host-volume"

func (s *syncer) syncClaim(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, hosted, err := readPair[corev1.PersistentVolumeClaim](ctx, s, req.NamespacedName)
	switch {
	case err != nil || own == nil:
		return ctrl.Result{}, err
	case terminating(own) && !slices.Equal(own.Finalizers, []string{claimFinalizer}):
		return ctrl.Result{}, nil // A pod uses it, or a tool has yet to finish with its data.
	case terminating(own) && hosted != nil:
		return ctrl.Result{}, s.host.remove(ctx, hosted)
	case terminating(own):
		return ctrl.Result{}, s.editFinalizer(ctx, own, controllerutil.RemoveFinalizer)
	case hosted == nil && own.Status.Phase != corev1.ClaimPending:
		return ctrl.Result{}, s.reportClaim(ctx, own, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost},
			"the host has no volume for this claim; delete the claim to start again with an empty one")
	}
	if err := s.editFinalizer(ctx, own, controllerutil.AddFinalizer); err != nil {
		return ctrl.Result{}, err
	}

	wanted, err := s.Claim(own)
	status := corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	if hosted != nil {
		// A copy that an earlier claim of this name has left is taken over, with its data.
		status.Phase, status.AccessModes, status.Capacity = hosted.Status.Phase, hosted.Status.AccessModes, hosted.Status.Capacity
		err = update(ctx, s.host, hosted, func(hosted *corev1.PersistentVolumeClaim) {
			translate.UpdateMeta(hosted, wanted)
			if wanted.Spec.Resources.Requests.Storage().Cmp(*hosted.Spec.Resources.Requests.Storage()) > 0 {
				hosted.Spec.Resources = wanted.Spec.Resources
			}
		})
	} else if err == nil {
		err = s.host.Create(ctx, wanted)
	}
	refusal := s.refusal(own, err)
	if refusal == "" && err != nil {
		return ctrl.Result{}, err
	}
	trouble := refusal
	if trouble == "" && hosted != nil && status.Phase == corev1.ClaimPending {
		trouble = s.Renamer(own).Replace(s.lastWarning(ctx, hosted))
	}
	if err := errors.Join(s.bindClaim(ctx, own, hosted), s.reportClaim(ctx, own, status, trouble)); err != nil {
		return ctrl.Result{}, err
	}
	return outcome(refusal, err)
}

// bindClaim names the volume and the class of a claim whose copy is bound.
func (s *syncer) bindClaim(ctx context.Context, own, hosted *corev1.PersistentVolumeClaim) error {
	if hosted == nil || hosted.Status.Phase != corev1.ClaimBound {
		return nil
	}
	return update(ctx, s.tenant, own.DeepCopy(), func(own *corev1.PersistentVolumeClaim) {
		own.Spec.VolumeName = cmp.Or(own.Spec.VolumeName, translate.VolumeName(own))
		own.Spec.StorageClassName = cmp.Or(own.Spec.StorageClassName, hosted.Spec.StorageClassName)
	})
}

// syncVolume keeps a PersistentVolume for each bound claim.
func (s *syncer) syncVolume(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var claims corev1.PersistentVolumeClaimList
	var wanted *corev1.PersistentVolume
	own, err := get[corev1.PersistentVolume](ctx, s.tenant, req.NamespacedName)
	if err = errors.Join(err, s.tenant.List(ctx, &claims, client.MatchingFields{byVolume: req.Name})); err != nil {
		return ctrl.Result{}, err
	}
	for i := range claims.Items {
		wanted = cmp.Or(wanted, translate.Volume(&claims.Items[i]))
	}
	volumes := standIns[corev1.PersistentVolume, *corev1.PersistentVolume]{syncer: s, edit: func(own, wanted *corev1.PersistentVolume) { own.Spec = wanted.Spec }}
	if err := volumes.keep(ctx, own, wanted); err != nil || own == nil || wanted == nil || !translate.IsStandIn(own) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, updateStatus(ctx, s.tenant, own, func(own *corev1.PersistentVolume) { own.Status.Phase = corev1.VolumeBound })
}

func volumeOfClaim(_ context.Context, claim *corev1.PersistentVolumeClaim) []client.ObjectKey {
	return []client.ObjectKey{{Name: claim.Spec.VolumeName}}
}

// hasOwnClaims says whether the claims of a pod's ephemeral volumes are its own, and not left by an earlier pod of its name.
func (s *syncer) hasOwnClaims(ctx context.Context, pod *corev1.Pod) (bool, error) {
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.Ephemeral != nil {
			claim, err := get[corev1.PersistentVolumeClaim](ctx, s.tenant, client.ObjectKey{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, volume)})
			if claim == nil || ephemeral.VolumeIsForPod(pod, claim) != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (s *syncer) editFinalizer(ctx context.Context, own *corev1.PersistentVolumeClaim, edit func(client.Object, string) bool) error {
	if !edit(own, claimFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(s.tenant.Update(ctx, own))
}

func (s *syncer) reportClaim(ctx context.Context, own *corev1.PersistentVolumeClaim, status corev1.PersistentVolumeClaimStatus, trouble string) error {
	// The stack's own controllers write conditions too.
	status.Conditions = slices.DeleteFunc(slices.Clone(own.Status.Conditions), func(c corev1.PersistentVolumeClaimCondition) bool { return c.Type == translate.Refused })
	if trouble != "" {
		status.Conditions = append(status.Conditions, corev1.PersistentVolumeClaimCondition{Type: translate.Refused, Status: corev1.ConditionTrue, Message: trouble})
	}
	return updateStatus(ctx, s.tenant, own, func(own *corev1.PersistentVolumeClaim) { own.Status = status })
}

// lastWarning is the only place where the host says why a claim is pending.
func (s *syncer) lastWarning(ctx context.Context, hosted client.Object) (message string) {
	var list corev1.EventList
	_ = s.host.List(ctx, &list, client.MatchingFields{bySubject: string(hosted.GetUID())}, client.UnsafeDisableDeepCopy) // A cache that has started does not fail.
	var last time.Time
	for i := range list.Items {
		if event := &list.Items[i]; event.Type == corev1.EventTypeWarning && lastSeen(event).After(last) {
			message, last = event.Message, lastSeen(event).Time
		}
	}
	return message
}

func (s *syncer) claimOfEvent(ctx context.Context, event *corev1.Event) []client.ObjectKey {
	if event.InvolvedObject.Kind != "PersistentVolumeClaim" {
		return nil
	}
	hosted, _ := get[corev1.PersistentVolumeClaim](ctx, s.host, client.ObjectKey{Namespace: s.Namespace, Name: event.InvolvedObject.Name})
	if hosted == nil {
		return nil
	}
	key, _ := translate.Original(hosted)
	return []client.ObjectKey{key}
}
