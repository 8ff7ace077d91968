package syncer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// optionalKinds are those that a stack's version or runtimeConfig may leave out. A change to either replaces the syncer.
//
//nolint:staticcheck // See apiEndpoints.
var optionalKinds = []client.Object{
	&corev1.Endpoints{}, &corev1.PersistentVolume{}, &storagev1.StorageClass{}, &nodev1.RuntimeClass{}, &policyv1.PodDisruptionBudget{},
	&networkingv1.IngressClass{}, &networkingv1.NetworkPolicy{}, &certificatesv1.ClusterTrustBundle{}, &certificatesv1.PodCertificateRequest{},
	&apiregistrationv1.APIService{},
}

// orient learns what the syncer needs of its surroundings, and so shows that both APIs and DNS answer.
func (s *syncer) orient(ctx context.Context, hostConfig, tenantConfig *rest.Config, ownHost string) error {
	ctx, cancel := context.WithTimeout(ctx, refusalPause)
	defer cancel()
	host, hostErr := corev1client.NewForConfig(hostConfig)
	tenant, err := corev1client.NewForConfig(tenantConfig)
	if err = errors.Join(hostErr, err); err != nil {
		return err
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", ownHost)
	if err != nil {
		return fmt.Errorf("finding the syncer's own Service: %w", err)
	}
	namespace, err := host.Namespaces().Get(ctx, s.Namespace, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("asking the host: %w", err)
	}
	s.nameserver, s.owner = addresses[0].Unmap(), namespace.UID
	view, err := host.ConfigMaps(s.Namespace).Get(ctx, translate.ViewName, metav1.GetOptions{})
	if err == nil {
		err = s.read(view)
	}
	if err != nil {
		return fmt.Errorf("asking what the operator tells of the host: %w", err)
	}
	if _, err := tenant.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("asking the stack: %w", err)
	}
	return nil
}

func newManager(hostConfig *rest.Config, settings Settings) (ctrl.Manager, error) {
	copies, err := labels.Parse(translate.KindLabel)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(hostConfig, ctrl.Options{
		Cache: cache.Options{
			DefaultNamespaces:    map[string]cache.Config{settings.Namespace: {}},
			DefaultLabelSelector: copies,
			DefaultTransform:     cache.TransformStripManagedFields(),
			ByObject:             map[client.Object]cache.ByObject{&corev1.Event{}: {Label: labels.Everything()}},
		},
		Controller:             config.Controller{MaxConcurrentReconciles: 4, ReconciliationTimeout: time.Minute},
		Metrics:                metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress: ":" + strconv.Itoa(ProbePort),

		LeaderElection: settings.Elect, LeaderElectionNamespace: settings.Namespace, LeaderElectionID: Command, LeaderElectionReleaseOnCancel: true,
	})
}

// connect gives the syncer its clients, and has the manager run their caches.
func (s *syncer) connect(manager ctrl.Manager, tenantConfig *rest.Config) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme)); err != nil {
		return err
	}
	tenant, err := cluster.New(tenantConfig, func(o *cluster.Options) {
		o.Scheme, o.Cache.DefaultTransform = scheme, cache.TransformStripManagedFields()
	})
	if err != nil {
		return err
	}
	view, err := cluster.New(manager.GetConfig(), func(o *cluster.Options) {
		o.HTTPClient = manager.GetHTTPClient()
		o.Cache.DefaultNamespaces = map[string]cache.Config{s.Namespace: {FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, translate.ViewName)}}
	})
	if err != nil {
		return err
	}
	s.host, s.tenant, s.from, s.recorder = sideOf(manager), sideOf(tenant), sideOf(view), tenant.GetEventRecorder("apistack-syncer")
	if s.metrics, err = metricsclient.NewForConfigAndClient(manager.GetConfig(), manager.GetHTTPClient()); err != nil {
		return err
	}
	s.unserved = sets.New[reflect.Type]()
	for _, kind := range optionalKinds {
		if _, err := s.tenant.IsObjectNamespaced(kind); meta.IsNoMatchError(err) {
			s.unserved.Insert(reflect.TypeOf(kind))
		} else if err != nil {
			return fmt.Errorf("finding what the stack serves: %w", err)
		}
	}
	return errors.Join(manager.Add(tenant), manager.Add(view))
}
