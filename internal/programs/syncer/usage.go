package syncer

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	quota "k8s.io/apiserver/pkg/quota/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// usageAPI serves metrics.k8s.io for the stack's own pods. A node's usage is theirs alone. The stack's server has authorized
// each request.
func (s *syncer) usageAPI() http.Handler {
	mux := http.NewServeMux()
	serve := func(path string, answer func(context.Context, query) (runtime.Object, error)) {
		mux.HandleFunc("GET "+metricsPath+path, func(w http.ResponseWriter, r *http.Request) {
			var found runtime.Object
			q, err := queryOf(r)
			if err == nil {
				found, err = answer(r.Context(), q)
			}
			if err != nil {
				status := responsewriters.ErrorToAPIStatus(err)
				responsewriters.WriteRawJSON(int(status.Code), status, w)
				return
			}
			responsewriters.WriteRawJSON(http.StatusOK, found, w)
		})
	}
	serve("", func(context.Context, query) (runtime.Object, error) {
		return &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: metricsVersion.String(), APIResources: []metav1.APIResource{
			{Name: "nodes", Kind: "NodeMetrics", Verbs: []string{"get", "list"}}, {Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: []string{"get", "list"}},
		}}, nil
	})
	for _, path := range []string{"/pods", "/namespaces/{namespace}/pods", "/namespaces/{namespace}/pods/{name}"} {
		serve(path, s.podUsage)
	}
	serve("/nodes", s.nodeUsage)
	serve("/nodes/{name}", s.nodeUsage)
	return mux
}

// A query is for one object, or without a name, for a list.
type query struct {
	namespace, name string
	labels          labels.Selector
	fields          fields.Selector
}

func queryOf(r *http.Request) (query, error) {
	q, parameters := query{namespace: r.PathValue("namespace"), name: r.PathValue("name")}, r.URL.Query()
	if watch, _ := strconv.ParseBool(parameters.Get("watch")); watch {
		return q, apierrors.NewMethodNotSupported(metricsv1beta1.Resource("metrics"), "watch")
	}
	var labelErr, fieldErr error
	q.labels, labelErr = labels.Parse(parameters.Get("labelSelector"))
	q.fields, fieldErr = fields.ParseSelector(parameters.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return q, apierrors.NewBadRequest(err.Error())
	}
	return q, nil
}

func (q query) selects(object metav1.Object) bool {
	return (q.name == "" || q.name == object.GetName()) && q.labels.Matches(labels.Set(object.GetLabels())) &&
		q.fields.Matches(fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()})
}

func metricsKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metricsVersion.String(), Kind: kind}
}

// measure calls visit for each of the tenant's pods that the host has measured, in a namespace or in all.
func (s *syncer) measure(ctx context.Context, namespace string, visit func(own *corev1.Pod, usage metricsv1beta1.PodMetrics)) error {
	measured, err := s.metrics.PodMetricses(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: translate.PodsIn(namespace).String()})
	if err != nil {
		return apierrors.NewServiceUnavailable("asking the host's metrics API: " + err.Error())
	}
	for _, usage := range measured.Items {
		var hosted, own corev1.Pod
		if s.host.Get(ctx, client.ObjectKeyFromObject(&usage), &hosted, client.UnsafeDisableDeepCopy) != nil {
			continue
		}
		if key, _ := translate.Original(&hosted); s.tenant.Get(ctx, key, &own, client.UnsafeDisableDeepCopy) != nil || !isCopy(&hosted, &own) {
			continue
		}
		// An autoscaler would set what the host has injected against the requests of the others.
		usage.Containers = slices.DeleteFunc(usage.Containers, func(measured metricsv1beta1.ContainerMetrics) bool {
			return podutil.VisitContainers(&own.Spec, podutil.AllContainers, func(c *corev1.Container, _ podutil.ContainerType) bool { return c.Name != measured.Name })
		})
		usage.TypeMeta = metricsKind("PodMetrics")
		usage.ObjectMeta = metav1.ObjectMeta{Namespace: own.Namespace, Name: own.Name, Labels: own.Labels, CreationTimestamp: usage.CreationTimestamp}
		visit(&own, usage)
	}
	return nil
}

func (s *syncer) podUsage(ctx context.Context, q query) (runtime.Object, error) {
	list := &metricsv1beta1.PodMetricsList{TypeMeta: metricsKind("PodMetricsList"), Items: []metricsv1beta1.PodMetrics{}}
	err := s.measure(ctx, q.namespace, func(own *corev1.Pod, usage metricsv1beta1.PodMetrics) {
		if q.selects(own) {
			list.Items = append(list.Items, usage)
		}
	})
	switch {
	case err != nil || q.name == "":
		return list, err
	case len(list.Items) == 0:
		return nil, apierrors.NewNotFound(metricsv1beta1.Resource("pods"), q.name)
	}
	return &list.Items[0], nil
}

func (s *syncer) nodeUsage(ctx context.Context, q query) (runtime.Object, error) {
	var nodes corev1.NodeList
	used := map[string]corev1.ResourceList{}
	var window metav1.Duration
	err := s.measure(ctx, metav1.NamespaceAll, func(own *corev1.Pod, usage metricsv1beta1.PodMetrics) {
		window = usage.Window
		for _, container := range usage.Containers {
			used[own.Spec.NodeName] = quota.Add(used[own.Spec.NodeName], container.Usage)
		}
	})
	if err == nil {
		err = s.tenant.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
	}
	list := &metricsv1beta1.NodeMetricsList{TypeMeta: metricsKind("NodeMetricsList"), Items: []metricsv1beta1.NodeMetrics{}}
	idle := corev1.ResourceList{corev1.ResourceCPU: resource.Quantity{}, corev1.ResourceMemory: resource.Quantity{}}
	for i := range nodes.Items {
		if node := &nodes.Items[i]; q.selects(node) {
			list.Items = append(list.Items, metricsv1beta1.NodeMetrics{
				TypeMeta: metricsKind("NodeMetrics"), ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels},
				Timestamp: metav1.Now(), Window: window, Usage: quota.Add(idle, used[node.Name]),
			})
		}
	}
	switch {
	case err != nil || q.name == "":
		return list, err
	case len(list.Items) == 0:
		return nil, apierrors.NewNotFound(metricsv1beta1.Resource("nodes"), q.name)
	}
	return &list.Items[0], nil
}
