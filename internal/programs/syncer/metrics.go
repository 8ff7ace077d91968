package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/programs/workloadproxy"
)

// metricsRecheck is how soon the stack follows when the host gains or loses its metrics API.
const metricsRecheck = time.Minute

var (
	metricsVersion = metricsv1beta1.SchemeGroupVersion
	metricsPath    = "/apis/" + metricsVersion.String()
	metricsAPI     = client.ObjectKey{Name: metricsVersion.Version + "." + metricsVersion.Group}
)

// hostHasMetrics counts an API that is registered and down.
func (s *syncer) hostHasMetrics(ctx context.Context) (bool, error) {
	err := s.metrics.RESTClient().Get().AbsPath(metricsPath).MaxRetries(0).Do(ctx).Error()
	if apierrors.IsServiceUnavailable(err) {
		return true, nil
	}
	return err == nil, client.IgnoreNotFound(err)
}

// syncMetrics registers the syncer as the stack's metrics API, for as long as the host has one.
func (s *syncer) syncMetrics(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	served, err := s.hostHasMetrics(ctx)
	ownAPI, apiErr := get[apiregistrationv1.APIService](ctx, s.tenant, metricsAPI)
	ownService, serviceErr := get[corev1.Service](ctx, s.tenant, translate.MetricsService)
	if err = errors.Join(err, apiErr, serviceErr); err != nil {
		return ctrl.Result{}, err
	}
	var api *apiregistrationv1.APIService
	var service *corev1.Service
	if served {
		service = &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: translate.MetricsService.Namespace, Name: translate.MetricsService.Name},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: workloadproxy.MetricsHost},
		}
		api = &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: metricsAPI.Name}, Spec: apiregistrationv1.APIServiceSpec{
			Group: metricsVersion.Group, Version: metricsVersion.Version, GroupPriorityMinimum: 100, VersionPriority: 100,
			Service:               &apiregistrationv1.ServiceReference{Namespace: service.Namespace, Name: service.Name, Port: new(int32(443))},
			InsecureSkipTLSVerify: true, // The call goes inside a connection on which each side has verified the other.
		}}
	}
	services := standIns[corev1.Service, *corev1.Service]{syncer: s, edit: func(own, wanted *corev1.Service) { own.Spec.ExternalName = wanted.Spec.ExternalName }}
	apis := standIns[apiregistrationv1.APIService, *apiregistrationv1.APIService]{syncer: s, edit: func(own, wanted *apiregistrationv1.APIService) { own.Spec = wanted.Spec }}
	if err := errors.Join(services.keep(ctx, ownService, service), apis.keep(ctx, ownAPI, api)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: metricsRecheck}, nil
}

func needsResourceMetrics(autoscaler *autoscalingv2.HorizontalPodAutoscaler) bool {
	return len(autoscaler.Spec.Metrics) == 0 ||
		slices.ContainsFunc(autoscaler.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool { return m.Resource != nil || m.ContainerResource != nil })
}
