package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/version"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"apistack.dev/apistack/apiserver/internal/bootstrap"
	"apistack.dev/apistack/apiserver/internal/hostadmission"
	"apistack.dev/apistack/apiserver/internal/loopback"
	"apistack.dev/apistack/apiserver/internal/openapi"
	"apistack.dev/apistack/apiserver/internal/proxied"
	"apistack.dev/apistack/apiserver/internal/storage"
	"apistack.dev/apistack/internal/programs/installation"
	"apistack.dev/apistack/internal/programs/nodetunnel"
)

// run serves until ctx ends and the server has drained.
func run(ctx context.Context, o *Options) error {
	klog.InfoS("Starting the API server", "kubernetes", version.Get().GitVersion)

	probes := newProbes()
	if o.ProbeAddress != "" {
		stop, err := probes.listen(ctx, o.ProbeAddress)
		if err != nil {
			return fmt.Errorf("--probe-address: %w", err)
		}
		defer stop()
	}

	completed, err := o.Complete(ctx)
	if err != nil {
		return err
	}
	// Without probes nobody could tell a server that waits from one that hangs, so that one exits, as upstream's does.
	if o.ProbeAddress != "" {
		err := awaitEtcd(ctx, completed, func(cause error) { probes.pending("etcd", cause.Error()) })
		if ctx.Err() != nil {
			return nil // Being told to stop is no failure.
		}
		if err != nil {
			return err
		}
		probes.starting()
	}

	return serve(ctx, o, completed, probes)
}

// serve builds the chain and runs it.
func serve(ctx context.Context, o *Options, completed options.CompletedOptions, probes *probes) error {
	var tunnel *nodetunnel.Server
	if o.NodeTunnel {
		tunnel = nodetunnel.NewServer()
	}
	storage.Redial(&completed.Etcd.StorageConfig.Transport) // An egress selector takes its place.
	config, chain, err := newConfig(o, completed, tunnel)
	if err != nil {
		return err
	}
	etcd := storage.NewPool(storage.Guards{FenceKey: o.EtcdFenceKey, Quota: o.EtcdQuota, Identity: dataIdentity()})
	defer etcd.Close()
	if err := shareConnections(config, etcd); err != nil {
		return err
	}
	if err := bootstrap.Configure(config); err != nil {
		return err
	}
	// Requests are served for a while after ctx has ended.
	serving, stopped := context.WithCancel(context.WithoutCancel(ctx))
	defer stopped()
	documents, err := openapi.Configure(serving, config)
	if err != nil {
		return err
	}

	activity := trackActivity(&config.Aggregator.GenericConfig.Config, o.ActivityIgnoredUsers)
	kubelets := observeKubelets(&config.Aggregator.GenericConfig.Config)

	completedConfig, err := config.Complete()
	if err != nil {
		return err
	}
	aggregator, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return fmt.Errorf("building the server chain: %w", err)
	}
	if err := documents.Attach(aggregator.GenericAPIServer); err != nil {
		return err
	}
	self, err := kubernetes.NewForConfig(aggregator.GenericAPIServer.LoopbackClientConfig)
	if err != nil {
		return err
	}
	if tunnel != nil {
		err = serveTunnel(ctx, serving, aggregator.GenericAPIServer, tunnel, self)
	}
	if o.ApproveKubeletCertificates {
		err = errors.Join(err, approveKubelets(config, aggregator.GenericAPIServer, self))
	}
	if err != nil {
		return err
	}
	if err := acceptProxied(ctx, aggregator.GenericAPIServer.SecureServingInfo); err != nil {
		return err
	}
	prepared, err := aggregator.PrepareRun()
	if err != nil {
		return fmt.Errorf("preparing the server: %w", err)
	}
	documents.DropDefinitions()

	handler := aggregator.GenericAPIServer.Handler
	// PrepareRun has built the aggregator's OpenAPI documents from the services so far, so these stay out of them.
	handler.GoRestfulContainer.Add(chain.webService()).Add(activity.webService(self.CoreV1())).Add(nodeReportService(kubelets, self.CoreV1()))
	handler.FullHandlerChain = proxied.WithClient(withDraining(ctx, probes.leaving, handler.FullHandlerChain))
	if run := completed.GenericServerRunOptions; run.ShutdownWatchTerminationGracePeriod > 0 {
		handler.FullHandlerChain = withEndingWatches(ctx, run.ShutdownDelayDuration+run.ShutdownWatchTerminationGracePeriod, handler.FullHandlerChain)
	}
	probes.follow(handler.NonGoRestfulMux)

	ended := make(chan error, 2)
	go func() { ended <- prepared.Run(ctx) }()
	// Upstream's shutdown hooks wait for writes of their own, which without etcd take minutes to fail.
	context.AfterFunc(ctx, func() {
		time.Sleep(completed.GenericServerRunOptions.ShutdownDelayDuration)
		if awaitLossOfEtcd(serving, completed); serving.Err() == nil {
			klog.InfoS("Stopping without waiting for requests, because etcd is away")
			ended <- nil
		}
	})
	select {
	case err := <-ended:
		return err
	case loss := <-etcd.Lost():
		return fmt.Errorf("stopping, so as not to answer from caches of what is gone: %w", loss)
	}
}

// newConfig returns upstream's configuration with our changes, and the chain that a server built from it has.
func newConfig(o *Options, completed options.CompletedOptions, tunnel *nodetunnel.Server) (*app.Config, *Chain, error) {
	var err error
	// The name labels the informer metrics; dashboards made for kube-apiserver expect this one.
	if completed.InformerName, err = cache.NewInformerName("kube-apiserver"); err != nil {
		return nil, nil, err
	}
	egress, err := newRoutes(o, tunnel)
	if err != nil {
		return nil, nil, err
	}

	chain := newChain()
	admission := completed.Admission.GenericAdmission
	if o.RestrictEgress {
		visitPlugins(admission, egress.restrictPlugin)
	}
	visitPlugins(admission, chain.recordPlugin)
	exemption := &bootstrap.Exemption{}
	admission.Decorators = append(admission.Decorators, exemption)

	config, err := app.NewConfig(completed)
	if err != nil {
		return nil, nil, err
	}
	loopback.Recognize(&config.Aggregator.GenericConfig.Config)
	exemption.Attach(config)
	if o.RestrictEgress {
		egress.restrictServer(config)
	}
	if tunnel != nil {
		admitTunnels(&config.Aggregator.GenericConfig.Config, tunnel)
	}
	if o.WorkloadProxy != "" {
		if err := hostadmission.Attach(config.KubeAPIs.ControlPlane.Generic, o.WorkloadProxy, o.proxyIdentity(), o.ServiceNodePortRange); err != nil {
			return nil, nil, fmt.Errorf("--workload-proxy: %w", err)
		}
	}
	if err := chain.recordConfig(config); err != nil {
		return nil, nil, err
	}
	return config, chain, nil
}

// acceptProxied opens the port for the gateway's connections that name their client, if the environment asks for it.
func acceptProxied(ctx context.Context, serving *genericapiserver.SecureServingInfo) error {
	address := os.Getenv(installation.ProxyAddressVariable)
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("$%s: %w", installation.ProxyAddressVariable, err)
	}
	serving.Listener = proxied.Join(serving.Listener, listener)
	return nil
}

// shareConnections makes the resources of all three servers, and custom ones, reach etcd through the pool.
func shareConnections(config *app.Config, pool *storage.Pool) error {
	pool.RefuseEarly(&config.KubeAPIs.ControlPlane.Generic.AdmissionControl, &config.ApiExtensions.GenericConfig.AdmissionControl)
	pool.Vouch(config.Options.Etcd.StorageConfig,
		&config.Aggregator.GenericConfig.Config, config.KubeAPIs.ControlPlane.Generic, &config.ApiExtensions.GenericConfig.Config)
	return pool.Share(
		&config.Aggregator.GenericConfig.RESTOptionsGetter,
		&config.KubeAPIs.ControlPlane.Generic.RESTOptionsGetter,
		&config.ApiExtensions.GenericConfig.RESTOptionsGetter,
		&config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter,
	)
}
