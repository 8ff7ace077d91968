package operator

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers"
	"apistack.dev/apistack/controllers/apiserverstack"
	"apistack.dev/apistack/controllers/datastore"
	"apistack.dev/apistack/controllers/stackbackup"
	"apistack.dev/apistack/internal/render/workload"
)

// For leader election.
// +kubebuilder:rbac:namespace=apistack-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=apistack-system,groups=coordination.k8s.io,resources=leases,resourceNames=apistack,verbs=get;update
// +kubebuilder:rbac:namespace=apistack-system,groups="",resources=events,verbs=create;patch

const name = "apistack"

func run(ctx context.Context, o options) error {
	manager, err := newManager(o)
	if err != nil {
		return err
	}
	live := manager.GetAPIReader()
	if len(o.watched) > 0 {
		live = scopedReader{Reader: live, scope: manager.GetClient(), namespaces: o.watched}
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(manager.GetConfig(), manager.GetHTTPClient())
	if err != nil {
		return err
	}
	platform, err := detect(o.platform, manager.GetRESTMapper(), server, manager.GetConfig().Host)
	if err != nil {
		return err
	}
	preflight := apiserverstack.NewPreflight(live)
	preflight.Confined, preflight.IPv6, preflight.Privileged = len(o.watched) > 0 || !o.hostMode, platform.IPv6, platform.Privileged
	stacks := &apiserverstack.Reconciler{
		Client:          manager.GetClient(),
		Live:            live,
		NetworkPolicies: o.policies,
		MaxUpgrades:     o.maxUpgrades,
		Events:          manager.GetEventRecorder(name),
		Clock:           clock.RealClock{},
		Preflight:       preflight,
		Platform:        platform,
		Gateway:         o.gateway,
		Namespace:       o.namespace,
		Confined:        preflight.Confined,
		Image:           o.image,
		RolloutTimeout:  o.rolloutTimeout,
		DrainGrace:      o.drainGrace,
	}
	stores := &datastore.Reconciler{
		Client: stacks.Client, Live: stacks.Live, Events: stacks.Events, Clock: stacks.Clock,
		Namespace: o.namespace, Image: o.image, Platform: platform, RolloutTimeout: o.rolloutTimeout, NetworkPolicies: o.policies.Enabled,
	}
	backups := &stackbackup.Reconciler{
		Client: stacks.Client, Live: stacks.Live, Events: stacks.Events, Clock: stacks.Clock,
		Namespace: o.namespace, Image: o.image, Platform: platform, RolloutTimeout: o.rolloutTimeout,
	}
	if err := errors.Join(stacks.SetupWithManager(ctx, manager), stores.SetupWithManager(manager), backups.SetupWithManager(manager)); err != nil {
		return err
	}
	if o.webhookAddress != "" {
		if err := addWebhook(manager, o, preflight); err != nil {
			return err
		}
	}
	if err := errors.Join(manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return manager.Start(ctx)
}

func newManager(o options) (ctrl.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = name
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	// A TLSRoute is written in whichever version the cluster serves, and the client needs options in that version.
	for _, version := range workload.TLSRouteVersions {
		metav1.AddToGroupVersion(scheme, schema.GroupVersion{Group: gatewayv1.GroupName, Version: version})
	}
	cached := controllers.CacheRules(o.namespace, o.watched)
	cached[&admissionregistrationv1.ValidatingWebhookConfiguration{}] = cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
	var namespaces map[string]cache.Config
	if len(o.watched) > 0 {
		namespaces = map[string]cache.Config{}
		for _, namespace := range o.watched {
			namespaces[namespace] = cache.Config{}
		}
	}

	return ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         cache.Options{ByObject: cached, DefaultNamespaces: namespaces},
		Metrics:                       metricsserver.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress:        o.probeAddress,
		LeaderElection:                o.leaderElect,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       o.namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}

func addWebhook(manager ctrl.Manager, o options, preflight *apiserverstack.Preflight) error {
	host, portText, err := net.SplitHostPort(o.webhookAddress)
	if err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}
	certificate := &webhookCertificate{client: manager.GetClient(), live: manager.GetAPIReader(), namespace: o.namespace}
	server := webhook.NewServer(webhook.Options{
		Host:    host,
		Port:    port,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) { config.GetCertificate = certificate.get }},
	})
	server.Register(apiserverstack.WebhookPath, apiserverstack.NewWebhook(manager.GetScheme(), preflight))
	server.Register(datastore.WebhookPath, datastore.NewWebhook(manager.GetScheme(), manager.GetAPIReader(), o.namespace))
	return errors.Join(
		certificate.setupWithManager(manager),
		manager.Add(server),
		// The check shakes hands, so it also waits for the certificate.
		manager.AddReadyzCheck("webhook", server.StartedChecker()),
	)
}
