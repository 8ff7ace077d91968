package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	webhookinitializer "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"apistack.dev/apistack/internal/programs/duplex"
	"apistack.dev/apistack/internal/programs/nodetunnel"
	"apistack.dev/apistack/internal/programs/workloadproxy"
)

// routes say how the server dials each kind of destination that API objects name.
type routes struct {
	// urls are those of webhooks, workloads are Services and pods, and kubelets serve logs, exec and port-forward.
	urls, workloads, kubelets utilnet.DialFunc
}

// newRoutes takes a tunnel that may be nil.
func newRoutes(o *Options, tunnel *nodetunnel.Server) (routes, error) {
	rule, err := newEgressRule(o.AllowedEgress)
	switch {
	case err != nil:
		return routes{}, err
	case tunnel != nil:
		return routes{rule.dial, tunnel.Dial, tunnel.Dial}, nil
	case o.WorkloadProxy != "":
		return throughProxy(rule, o)
	}
	return routes{rule.dial, rule.dial, rule.dial}, nil
}

// throughProxy leaves it to the proxy to say which addresses are the tenant's own. Any other falls under the rule.
func throughProxy(rule egressRule, o *Options) (routes, error) {
	identity, err := transport.TLSConfigFor(o.proxyIdentity())
	if err != nil {
		return routes{}, fmt.Errorf("--workload-proxy: %w", err)
	}
	workloads := func(ctx context.Context, network, address string) (net.Conn, error) {
		if _, err := netip.ParseAddrPort(address); err != nil && address != workloadproxy.MetricsAddress {
			return rule.dial(ctx, network, address)
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := duplex.Open(ctx, "https://"+o.WorkloadProxy+duplex.DialPath+"?"+url.Values{"address": {address}}.Encode(), identity, "")
		if errors.Is(err, duplex.ErrNotFound) {
			return rule.dial(ctx, network, address)
		} else if err != nil {
			return nil, fmt.Errorf("dialling %s through the syncer: %w", address, err)
		}
		return conn, nil
	}
	kubelets := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, o.WorkloadProxy)
	}
	return routes{rule.dial, workloads, kubelets}, nil
}

// proxyIdentity is how the server and its workload proxy know each other.
func (o *Options) proxyIdentity() *transport.Config {
	return &transport.Config{Proxy: http.ProxyURL(nil), TLS: transport.TLSConfig{
		CAFile: o.WorkloadProxyCAFile, CertFile: o.KubeletConfig.TLSClientConfig.CertFile, KeyFile: o.KubeletConfig.TLSClientConfig.KeyFile,
	}}
}

// restrictServer applies the routes to all but admission webhooks, which are built with config: see restrictPlugin.
func (r routes) restrictServer(config *app.Config) {
	// Pod, service and node proxies.
	config.KubeAPIs.ControlPlane.ProxyTransport.DialContext = r.workloads
	// APIServices: requests, availability checks, discovery and OpenAPI.
	config.Aggregator.ExtraConfig.ProxyTransport.DialContext = r.workloads
	// Kubelets: logs, exec, attach and port-forward.
	config.KubeAPIs.KubeletClientConfig.Lookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) {
		return r.kubelets, nil
	}
	// Conversion webhooks.
	crds := &config.ApiExtensions.ExtraConfig
	upstream := crds.AuthResolverWrapper
	crds.AuthResolverWrapper = func(resolver webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
		return r.restrictWebhooks(upstream(resolver))
	}
}

// restrictPlugin applies the routes to an admission plugin, if it calls webhooks that API objects name.
func (r routes) restrictPlugin(plugin admission.Interface, _ string) {
	if caller, ok := plugin.(webhookinitializer.WantsAuthenticationInfoResolverWrapper); ok {
		caller.SetAuthenticationInfoResolverWrapper(r.restrictWebhooks) // It wraps what the plugin already has.
	}
}

// restrictWebhooks makes no exception for a webhook that names the server itself: that client follows redirects too.
func (r routes) restrictWebhooks(resolver webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	restrict := func(dial utilnet.DialFunc, config *rest.Config, err error) (*rest.Config, error) {
		if err != nil {
			return nil, err
		}
		config = rest.CopyConfig(config) // It may be the server's own loopback configuration.
		config.Dial = dial
		return config, nil
	}
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: func(hostPort string) (*rest.Config, error) {
			config, err := resolver.ClientConfigFor(hostPort)
			return restrict(r.urls, config, err)
		},
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			config, err := resolver.ClientConfigForService(name, namespace, port)
			return restrict(r.workloads, config, err)
		},
	}
}
