package syncer

import (
	"context"
	"errors"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// wiring adds controllers to a manager. err holds its failures.
type wiring struct {
	*syncer
	manager ctrl.Manager
	err     error
}

var cameOrWent = predicate.TypedFuncs[*corev1.Pod]{UpdateFunc: func(event.TypedUpdateEvent[*corev1.Pod]) bool { return false }}

func (s *syncer) addControllers(manager ctrl.Manager) error {
	w := &wiring{syncer: s, manager: manager}
	w.addPods()
	w.addData()
	w.addNetwork()
	w.addStandIns()
	w.add("claim", s.syncClaim, append(pair[corev1.PersistentVolumeClaim](s, "PersistentVolumeClaim"), on(s.host, &corev1.Event{}, s.claimOfEvent))...)
	w.add("event", s.syncEvent, on(s.host, &corev1.Event{}, itself))
	if s.serves(&policyv1.PodDisruptionBudget{}) {
		w.add("budget", s.syncBudget, pair[policyv1.PodDisruptionBudget](s, "PodDisruptionBudget")...)
	}
	return w.err
}

func (w *wiring) add(name string, sync reconcile.Func, sources ...source.Source) {
	b := ctrl.NewControllerManagedBy(w.manager).Named(name).WithOptions(controller.Options{
		// However long an API was away, work goes on soon after its return.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond, refusalPause),
	})
	for _, from := range sources {
		b = b.WatchesRawSource(from)
	}
	w.err = errors.Join(w.err, b.Complete(sync))
}

func (w *wiring) addPods() {
	sources := append(pair[corev1.Pod](w.syncer, "Pod"),
		on(w.host, w.secrets().meta(), originals[*metav1.PartialObjectMetadata]("Pod")),
		on(w.tenant, &corev1.Service{}, w.podsMarkedByService),
		w.onView(func(ctx context.Context) []client.ObjectKey { return w.tenantPods(ctx) }))
	if kind := (&networkingv1.NetworkPolicy{}); w.serves(kind) {
		sources = append(sources, on(w.tenant, kind, w.podsBesidePolicy), on(w.host, hostPolicy(), w.podsBesideHostPolicy))
	}
	if kind := (&certificatesv1.ClusterTrustBundle{}); w.serves(kind) {
		sources = append(sources, on(w.tenant, kind, w.usersOfBundles))
	}
	if kind := (&certificatesv1.PodCertificateRequest{}); w.serves(kind) {
		sources = append(sources, on(w.tenant, kind, podOfRequest))
	}
	w.add("pod", w.syncPod, sources...)
}

func (w *wiring) addData() {
	add := func(d data, users ...source.Source) {
		w.add(strings.ToLower(d.kind), d.sync, append(users, on(w.tenant, d.meta(), itself), on(w.host, d.meta(), originals[*metav1.PartialObjectMetadata](d.kind)))...)
	}
	add(w.configMaps(), on(w.tenant, &corev1.Pod{}, used(translate.ConfigMaps), cameOrWent))
	secretUsers := []source.Source{on(w.tenant, &corev1.Pod{}, used(translate.Secrets), cameOrWent)}
	if w.Ingresses != nil {
		secretUsers = append(secretUsers, on(w.tenant, &networkingv1.Ingress{}, used(secretsOfIngress)))
	}
	add(w.secrets(), secretUsers...)
}

func (w *wiring) addNetwork() {
	services := func(ctx context.Context) []client.ObjectKey { return w.listed(ctx, &corev1.ServiceList{}) }
	w.add("service", w.syncService, append(pair[corev1.Service](w.syncer, "Service"), w.onView(services))...)
	w.add("endpointslice", w.syncSlice, append(pair[discoveryv1.EndpointSlice](w.syncer, "EndpointSlice"),
		on(w.tenant, &corev1.Service{}, w.slicesOfService), on(w.host, &corev1.Pod{}, w.copiedSlices))...)
	if w.Ingresses != nil {
		w.add("ingress", w.syncIngress, pair[networkingv1.Ingress](w.syncer, "Ingress")...)
	}
	if kind := (&networkingv1.NetworkPolicy{}); w.serves(kind) {
		policies := func(ctx context.Context) []client.ObjectKey { return w.listed(ctx, &networkingv1.NetworkPolicyList{}) }
		w.add("networkpolicy", w.syncPolicy, on(w.tenant, kind, itself), w.onView(policies),
			on(w.host, w.configMaps().meta(), originals[*metav1.PartialObjectMetadata](translate.PolicyKind)),
			on(w.host, hostPolicy(), originals[*metav1.PartialObjectMetadata](translate.PolicyKind)),
			on(w.tenant, &corev1.Namespace{}, always[*corev1.Namespace](policies)))
	}
}

func (w *wiring) addStandIns() {
	// A new view may call for those that are wanted, and end those that exist.
	add := func(name string, kind client.Object, list client.ObjectList, sync reconcile.Func, wanted func(context.Context) []client.ObjectKey, more ...source.Source) {
		all := func(ctx context.Context) []client.ObjectKey {
			empty, _ := list.DeepCopyObject().(client.ObjectList)
			return append(wanted(ctx), w.listed(ctx, empty)...)
		}
		if w.serves(kind) {
			w.add(name, sync, append(more, on(w.tenant, kind, itself), w.onView(all))...)
		}
	}
	just := func(key client.ObjectKey) func(context.Context) []client.ObjectKey {
		return func(context.Context) []client.ObjectKey { return []client.ObjectKey{key} }
	}
	nodes := func(ctx context.Context) []client.ObjectKey { return keysOf(w.view(ctx).Nodes) }
	storage := func(ctx context.Context) []client.ObjectKey { return keysOf(w.view(ctx).StorageClasses) }
	runtimes := func(ctx context.Context) []client.ObjectKey { return keysOf(w.view(ctx).RuntimeClasses) }
	ranges := func(ctx context.Context) []client.ObjectKey { return keysOf(w.hostRanges(ctx)) }

	add("node", &corev1.Node{}, &corev1.NodeList{}, w.syncNode, nodes, on(w.host, &corev1.Pod{}, nodeOf), on(w.tenant, &corev1.Pod{}, nodeOf, cameOrWent))
	add("storageclass", &storagev1.StorageClass{}, &storagev1.StorageClassList{}, w.storageClasses().sync, storage,
		on(w.tenant, &storagev1.StorageClass{}, always[*storagev1.StorageClass](storage)))
	add("runtimeclass", &nodev1.RuntimeClass{}, &nodev1.RuntimeClassList{}, w.runtimeClasses().sync, runtimes)
	add("ingressclass", &networkingv1.IngressClass{}, &networkingv1.IngressClassList{}, w.ingressClasses().sync, w.ingressClassKeys)
	add("servicecidr", &networkingv1.ServiceCIDR{}, &networkingv1.ServiceCIDRList{}, w.serviceCIDRs().sync, ranges)
	add("import", &corev1.Service{}, &corev1.ServiceList{}, w.syncImport, w.importKeys)
	add("apislice", &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{}, onlyAPI(w.apiSlice().sync), just(translate.API))
	add("apiendpoints", &corev1.Endpoints{}, &corev1.EndpointsList{}, onlyAPI(w.apiEndpoints().sync), just(translate.API)) //nolint:staticcheck // See apiEndpoints.
	if kind := (&corev1.PersistentVolume{}); w.serves(kind) {
		w.add("volume", w.syncVolume, on(w.tenant, kind, itself), on(w.tenant, &corev1.PersistentVolumeClaim{}, volumeOfClaim))
	}
	if kind := (&apiregistrationv1.APIService{}); w.serves(kind) {
		w.add("metrics", w.syncMetrics, on(w.tenant, kind, always[*apiregistrationv1.APIService](just(metricsAPI))))
	}
}
