package syncer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/programs/workloadproxy"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// serveAdmission answers the stack's API server about a write that it is yet to store.
func (s *syncer) serveAdmission(w http.ResponseWriter, r *http.Request) {
	var request workloadproxy.Request
	var answer workloadproxy.Response
	err := json.NewDecoder(r.Body).Decode(&request)
	if err == nil && request.User != pki.SyncerUser {
		answer, err = s.admit(r.Context(), request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(answer) //nolint:errchkjson // The server has gone, and with it the write.
}

func (s *syncer) admit(ctx context.Context, request workloadproxy.Request) (answer workloadproxy.Response, _ error) {
	var old runtime.Object
	decoder := clientgoscheme.Codecs.UniversalDeserializer()
	written, err := runtime.Decode(decoder, request.Object)
	if err == nil && request.OldObject != nil {
		old, err = runtime.Decode(decoder, request.OldObject)
	}
	own, ok := written.(client.Object)
	if !ok || err != nil {
		return answer, fmt.Errorf("decoding the object: %w", err)
	}
	if before, ok := old.(client.Object); ok && translate.IsStandIn(before) {
		answer.Warnings = []string{"this shows an object of the host's, so a change to it has no effect there, and may be undone"}
		return answer, nil
	}
	if service, ok := own.(*corev1.Service); ok {
		before, _ := old.(*corev1.Service)
		return s.admitService(ctx, service, before, request)
	}
	answer.Warnings, err = s.warnings(ctx, own, old)
	return answer, err
}

// warnings covers each kind that workloadproxy.Judges, but for Services. old is nil for a new object.
func (s *syncer) warnings(ctx context.Context, own client.Object, old runtime.Object) (translate.Warnings, error) {
	spec := field.NewPath("spec")
	pods := func(template *corev1.PodTemplateSpec, path *field.Path) (translate.Warnings, error) {
		if template == nil {
			return nil, nil
		}
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace = own.GetNamespace()
		around, err := s.placement(ctx, pod)
		return s.PodWarnings(pod, around, path), err
	}
	when := func(applies bool, format string, args ...any) (translate.Warnings, error) {
		if !applies {
			return nil, nil
		}
		return translate.Warnings{fmt.Sprintf(format, args...)}, nil
	}

	switch own := own.(type) {
	case *corev1.Pod:
		if old != nil {
			return nil, nil
		}
		return pods(&corev1.PodTemplateSpec{ObjectMeta: own.ObjectMeta, Spec: own.Spec}, nil)
	case *corev1.ReplicationController:
		return pods(own.Spec.Template, spec.Child("template"))
	case *appsv1.Deployment:
		return pods(&own.Spec.Template, spec.Child("template"))
	case *appsv1.ReplicaSet:
		return pods(&own.Spec.Template, spec.Child("template"))
	case *appsv1.DaemonSet:
		return pods(&own.Spec.Template, spec.Child("template"))
	case *batchv1.Job:
		return pods(&own.Spec.Template, spec.Child("template"))
	case *batchv1.CronJob:
		return pods(&own.Spec.JobTemplate.Spec.Template, spec.Child("jobTemplate", "spec", "template"))
	case *appsv1.StatefulSet:
		own.Spec.Template.Spec.Subdomain = own.Spec.ServiceName
		warnings, err := pods(&own.Spec.Template, spec.Child("template"))
		for i := range own.Spec.VolumeClaimTemplates {
			warnings = append(warnings, s.ClaimWarnings(&own.Spec.VolumeClaimTemplates[i], spec.Child("volumeClaimTemplates").Index(i))...)
		}
		return warnings, err
	case *corev1.PersistentVolumeClaim:
		return s.ClaimWarnings(own, nil), nil
	case *networkingv1.Ingress:
		return s.IngressWarnings(own), nil
	case *networkingv1.NetworkPolicy:
		return s.PolicyWarnings(own), nil
	case *discoveryv1.EndpointSlice:
		manual, err := s.isManual(ctx, own)
		if !manual {
			return nil, err
		}
		_, without := s.EndpointSlice(own, func(address string) bool { return s.isPod(ctx, address) })
		return translate.WarningsOf(without, nil), nil
	case *corev1.Endpoints: //nolint:staticcheck // Charts still have them.
		return s.endpointsWarnings(ctx, own)
	case *autoscalingv2.HorizontalPodAutoscaler:
		if !needsResourceMetrics(own) {
			return nil, nil
		}
		served, err := s.hostHasMetrics(ctx)
		warnings, _ := when(!served, "spec.metrics: the host serves no metrics API, so the use of resources stays unknown")
		return warnings, err
	case *corev1.Node:
		before, _ := old.(*corev1.Node)
		if before == nil || before.Labels[nodereport.StandInLabel] == "" {
			return when(old == nil, "this cluster's pods run only on the host's nodes, and never on this one")
		}
		return when(!maps.Equal(own.Labels, before.Labels) || !equality.Semantic.DeepEqual(own.Spec, before.Spec),
			"the host schedules this cluster's pods, and does not see a label, taint or cordon that is set here")
	case *nodev1.RuntimeClass:
		_, permitted := s.view(ctx).RuntimeClass(own.Name, own.Handler)
		return when(!permitted, "handler: the host permits no RuntimeClass with %q, so no pod of this class will run", own.Handler)
	case *storagev1.StorageClass:
		if named(s.view(ctx).StorageClasses, own.Name) != nil {
			return when(true, "claims of this class get the host's class of the same name, whatever this one says")
		}
		return when(true, "the host offers no StorageClass %q, so claims of this class stay pending", own.Name)
	case *networkingv1.IngressClass:
		return when(s.Ingresses != nil, "the host serves each Ingress with its own class, whichever one the Ingress names")
	default:
		return when(true, "a %s has no effect, since the host schedules this cluster's pods and provides their volumes and devices", own.GetObjectKind().GroupVersionKind().Kind)
	}
}
