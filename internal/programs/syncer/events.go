package syncer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// syncEvent repeats an event about a copy for its original. Each side expires its own.
func (s *syncer) syncEvent(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	event, err := get[corev1.Event](ctx, s.host, req.NamespacedName)
	if event == nil {
		return ctrl.Result{}, err
	}
	own, err := s.subjectOf(ctx, event.InvolvedObject)
	if own == nil {
		return ctrl.Result{}, err
	}
	// As elsewhere, an event's name starts with its object's.
	name := strings.TrimRight(fmt.Sprintf("%.200s", own.GetName()), ".-") + "." + string(event.UID)
	repeated := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: own.GetNamespace(), Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: event.InvolvedObject.APIVersion, Kind: event.InvolvedObject.Kind, FieldPath: event.InvolvedObject.FieldPath,
			Namespace: own.GetNamespace(), Name: own.GetName(), UID: own.GetUID(),
		},
		Type: event.Type, Reason: event.Reason, Message: s.Renamer(own).Replace(event.Message),
		Source:         corev1.EventSource{Component: cmp.Or(event.Source.Component, event.ReportingController)},
		FirstTimestamp: event.CreationTimestamp, LastTimestamp: lastSeen(event), Count: max(event.Count, ptr.Deref(event.Series, corev1.EventSeries{}).Count, 1),
	}
	// Events are among the few kinds that an update creates.
	if err := s.tenant.Update(ctx, repeated); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, nil // The namespace is being deleted.
}

// subjectOf returns the tenant's object that the host has referred to the copy of, or nil.
func (s *syncer) subjectOf(ctx context.Context, ref corev1.ObjectReference) (client.Object, error) {
	switch {
	case ref.Kind == "Pod":
		return originalOf[corev1.Pod](ctx, s, ref)
	case ref.Kind == "Service":
		return originalOf[corev1.Service](ctx, s, ref)
	case ref.Kind == "PersistentVolumeClaim":
		return originalOf[corev1.PersistentVolumeClaim](ctx, s, ref)
	case ref.Kind == "Ingress" && s.Ingresses != nil:
		return originalOf[networkingv1.Ingress](ctx, s, ref)
	}
	return nil, nil
}

func originalOf[T any, O object[T]](ctx context.Context, s *syncer, ref corev1.ObjectReference) (client.Object, error) {
	key := client.ObjectKey{Namespace: s.Namespace, Name: ref.Name}
	hosted, err := get[T, O](ctx, s.host, key)
	if hosted == nil && err == nil {
		hosted, err = get[T, O](ctx, s.host.live, key) // An event can overtake its object.
	}
	if hosted == nil || hosted.GetUID() != ref.UID {
		return nil, err
	}
	key, _ = translate.Original(hosted)
	own, err := get[T, O](ctx, s.tenant, key)
	if own == nil || !isCopy(hosted, own) {
		return nil, err
	}
	return own, nil
}

func lastSeen(event *corev1.Event) metav1.Time {
	switch {
	case event.Series != nil:
		return metav1.NewTime(event.Series.LastObservedTime.Time)
	case event.LastTimestamp.IsZero():
		return event.CreationTimestamp
	}
	return event.LastTimestamp
}
