package syncer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/duplex"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/programs/workloadproxy"
)

// A gate is the API server's way to the stack's pods, and to no others. It serves what a kubelet would, by calling the
// host's API, and makes connections to pods and Services.
type gate struct {
	*syncer
	hostAPI   *url.URL
	transport http.RoundTripper
	identity  *certwatcher.CertWatcher
	clientCAs *x509.CertPool
	// usageAddress is that of the metrics API.
	usageAddress string
}

func newGate(s *syncer, hostConfig *rest.Config, pkiDir string) (*gate, error) {
	hostConfig = rest.CopyConfig(hostConfig)
	hostConfig.NextProtos = []string{"http/1.1"} // Only that has upgrades.
	g := &gate{syncer: s}
	var errs [4]error
	g.hostAPI, errs[0] = url.Parse(hostConfig.Host)
	g.transport, errs[1] = rest.TransportFor(hostConfig)
	g.identity, errs[2] = certwatcher.New(filepath.Join(pkiDir, pki.ServingCert), filepath.Join(pkiDir, pki.ServingKey))
	g.clientCAs, errs[3] = certutil.NewPool(filepath.Join(pkiDir, pki.CACert))
	return g, errors.Join(errs[:]...)
}

func (g *gate) serve(ctx context.Context) error {
	streams := map[string]string{"command": "command", "input": "stdin", "output": "stdout", "error": "stderr", "tty": "tty"}
	logs := map[string]string{}
	for _, name := range []string{"follow", "previous", "timestamps", "sinceSeconds", "sinceTime", "tailLines", "limitBytes", "stream"} {
		logs[name] = name
	}
	mux := http.NewServeMux()
	mux.Handle("/containerLogs/{namespace}/{pod}/{container}", g.kubelet("log", logs))
	mux.Handle("/exec/{namespace}/{pod}/{container}", g.kubelet("exec", streams))
	mux.Handle("/attach/{namespace}/{pod}/{container}", g.kubelet("attach", streams))
	mux.Handle("/portForward/{namespace}/{pod}", g.kubelet("portforward", map[string]string{"port": "ports"}))
	mux.HandleFunc(duplex.DialPath, g.dial)
	mux.HandleFunc("POST "+workloadproxy.AdmitPath, g.serveAdmission)

	// Only a connection through the gate reaches this.
	inner, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	g.usageAddress = inner.Addr().String()
	usage := &http.Server{Handler: g.usageAPI(), ReadHeaderTimeout: time.Minute, TLSConfig: &tls.Config{GetCertificate: g.identity.GetCertificate}}

	server := &http.Server{Addr: ":" + strconv.Itoa(GatePort), Handler: mux, ReadHeaderTimeout: time.Minute, TLSConfig: &tls.Config{
		GetCertificate: g.identity.GetCertificate,
		ClientAuth:     tls.RequireAndVerifyClientCert,
		ClientCAs:      g.clientCAs,
		// Any user of the stack may have a certificate from its CA.
		VerifyConnection: func(state tls.ConnectionState) error {
			if name := state.PeerCertificates[0].Subject.CommonName; name != pki.KubeletClientUser {
				return fmt.Errorf("%q is not the API server", name)
			}
			return nil
		},
	}}
	context.AfterFunc(ctx, func() { _, _ = server.Close(), usage.Close() })
	failed := make(chan error, 3)
	go func() { failed <- usage.ServeTLS(inner, "", "") }()
	go func() { failed <- g.identity.Start(ctx) }()
	go func() { failed <- server.ListenAndServeTLS("", "") }()
	return <-failed
}

// kubelet passes a request on to a subresource of the pod's copy. parameters maps the kubelet's names to the API's.
// Only those pass, and only the headers of an upgrade: the request goes out under the syncer's identity.
func (g *gate) kubelet(subresource string, parameters map[string]string) http.Handler {
	return &httputil.ReverseProxy{Transport: g.transport, FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		query := url.Values{}
		for name, values := range r.In.URL.Query() {
			if renamed, ok := parameters[name]; ok {
				query[renamed] = values
			}
		}
		if container := r.In.PathValue("container"); container != "" {
			query.Set("container", container)
		}
		r.Out.URL = g.hostAPI.JoinPath("/api/v1/namespaces", g.Namespace, "pods", translate.Name(r.In.PathValue("namespace"), r.In.PathValue("pod")), subresource)
		r.Out.URL.Path, r.Out.URL.RawQuery, r.Out.Host = "/"+strings.TrimPrefix(r.Out.URL.Path, "/"), query.Encode(), ""
		maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool {
			return name != "Connection" && name != "Upgrade" && name != "X-Stream-Protocol-Version" && !strings.HasPrefix(name, "Sec-Websocket-")
		})
	}}
}

func (g *gate) dial(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("address") == workloadproxy.MetricsAddress {
		duplex.Serve(w, r, duplex.To(g.usageAddress))
		return
	}
	address, err := netip.ParseAddrPort(r.URL.Query().Get("address"))
	if err == nil {
		address, err = g.locate(r.Context(), address)
	}
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadGateway)
	case !address.IsValid():
		http.NotFound(w, r)
	default:
		duplex.Serve(w, r, duplex.To(address.String()))
	}
}

// locate returns where one of the stack's pods or Services is on the host, and the zero value for any other address.
func (g *gate) locate(ctx context.Context, address netip.AddrPort) (netip.AddrPort, error) {
	var services corev1.ServiceList
	if err := g.tenant.List(ctx, &services, client.MatchingFields{byAddress: address.Addr().String()}, client.UnsafeDisableDeepCopy); err != nil {
		return netip.AddrPort{}, err
	}
	if len(services.Items) == 0 {
		if g.isPod(ctx, address.Addr().String()) {
			return address, nil
		}
		return netip.AddrPort{}, nil
	}
	key := client.ObjectKeyFromObject(&services.Items[0])
	hosted, err := get[corev1.Service](ctx, g.host, g.hostKey(key))
	if hosted == nil || !slices.ContainsFunc(hosted.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == int32(address.Port()) }) {
		return netip.AddrPort{}, cmp.Or(err, fmt.Errorf("port %d of Service %s does not exist on the host", address.Port(), key))
	}
	ip, err := netip.ParseAddr(hosted.Spec.ClusterIP)
	return netip.AddrPortFrom(ip, address.Port()), err
}
