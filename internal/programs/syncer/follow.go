package syncer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// follow passes a deletion on in either direction, and changes downwards. It leaves hosted as it is afterwards.
func (s *syncer) follow(ctx context.Context, own, hosted *corev1.Pod) (declined translate.Declined, _ error) {
	switch grace := ptr.Deref(own.DeletionGracePeriodSeconds, 0); {
	case terminating(own) && (!terminating(hosted) || max(grace, 1) < ptr.Deref(hosted.DeletionGracePeriodSeconds, 0)):
		// With no grace at all, the copy would vanish before its containers had stopped.
		return declined, s.host.remove(ctx, hosted, client.GracePeriodSeconds(max(grace, 1)))
	case terminating(own):
		return declined, nil
	case terminating(hosted) && !ended(own):
		return declined, s.tenant.remove(ctx, own)
	}
	marks, err := s.marks(ctx, own, hosted.Labels)
	if err != nil {
		return declined, err
	}
	// A refusal now is of surroundings, which matter only to a new copy.
	wanted, _ := s.Pod(own, translate.Surroundings{Marks: marks})
	change := func(subresource string, edit func(*corev1.Pod)) (refusal string) {
		failure := s.changePod(ctx, hosted, subresource, edit)
		if refusal = s.refusal(own, failure); refusal == "" {
			err = errors.Join(err, failure)
		}
		return refusal
	}
	declined.Update = change("", func(hosted *corev1.Pod) { translate.UpdatePod(hosted, wanted) })
	if ended(hosted) {
		return translate.Declined{}, err
	}
	declined.Update += change("status", func(hosted *corev1.Pod) { translate.UpdateGates(hosted, own) })
	if translate.Resized(hosted, own) {
		if declined.Resize = change("resize", func(hosted *corev1.Pod) { translate.Resize(hosted, wanted) }); declined.Resize == "" && err == nil {
			declined.Update += change("", func(hosted *corev1.Pod) { translate.NoteResources(hosted, own) })
		}
	}
	if len(translate.NewEphemeralContainers(hosted, own)) > 0 && err == nil {
		around, failure := s.surroundings(ctx, own)
		if failure = errors.Join(failure, s.ensureData(ctx, own)); failure != nil {
			return declined, failure
		}
		wanted, _ = s.Pod(own, around)
		declined.EphemeralContainers = change("ephemeralcontainers", func(hosted *corev1.Pod) {
			hosted.Spec.EphemeralContainers = append(hosted.Spec.EphemeralContainers, translate.NewEphemeralContainers(hosted, wanted)...)
		})
	}
	return declined, err
}

// changePod sends what edit changes in a copy, if anything, and keeps the change only if the host takes it.
func (s *syncer) changePod(ctx context.Context, hosted *corev1.Pod, subresource string, edit func(*corev1.Pod)) (err error) {
	changed := hosted.DeepCopy()
	if edit(changed); equality.Semantic.DeepEqual(hosted, changed) {
		return nil
	}
	before := hosted.DeepCopy()
	before.UID = "" // The patch then holds the UID, and fails on a successor.
	if subresource == "" {
		err = s.host.Patch(ctx, changed, client.StrategicMergeFrom(before))
	} else {
		err = s.host.SubResource(subresource).Patch(ctx, changed, client.StrategicMergeFrom(before))
	}
	switch status, _ := errors.AsType[*apierrors.StatusError](err); {
	case err == nil:
		*hosted = *changed
	case apierrors.IsNotFound(err) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == ""):
		return apierrors.NewBadRequest(fmt.Sprintf("the host does not serve pods/%s", subresource))
	}
	return client.IgnoreNotFound(err)
}
