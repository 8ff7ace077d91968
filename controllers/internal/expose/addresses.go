// Package expose gives a stack its addresses outside the management cluster, the routes that lead there, and the
// NetworkPolicy that keeps others out.
package expose

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/operation"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/controllers/internal/registry"
	"apistack.dev/apistack/controllers/internal/scope"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list

// A Subject is the exposure of one stack, during one reconcile.
type Subject struct {
	*scope.Scope
	Hostnames       *registry.Registry[string]
	NetworkPolicies NetworkPolicies
}

// claimedHostname is the one that no other stack may have. Stacks that have a Service each can share a name.
func claimedHostname(expose v1alpha1.Expose) string {
	if expose.Via == v1alpha1.ViaService {
		return ""
	}
	return expose.Hostname
}

// claim returns an obstacle unless the stack can be exposed in a way.
func (s *Subject) claim(expose v1alpha1.Expose) error {
	hostname, domain := claimedHostname(expose), s.Gateway.Domain
	if hostname != "" && expose.Via == v1alpha1.ViaGateway && s.Gateway.Service == "" {
		return outcome.Stalled(v1alpha1.ReasonNoGateway, "spec.expose.hostname: the gateway is not installed; set the chart's gateway.enabled, or another spec.expose.via")
	}
	if rest, under := strings.CutSuffix(hostname, "."+domain); under && strings.Count(rest, ".") == 1 && hostname != s.Render.Hostname(domain) {
		return outcome.Stalled(v1alpha1.ReasonHostnameTaken, "spec.expose.hostname: names of the form STACK.NAMESPACE.%s are kept for those stacks", domain)
	}
	if !s.Hostnames.Take(s.Key, hostname) {
		return outcome.Stalled(v1alpha1.ReasonHostnameTaken, "spec.expose.hostname: %s belongs to another stack, which asked for it first", hostname)
	}
	return nil
}

// grant gives the stack what its settings ask for. If they cannot have it, the stack stays where it was.
func (s *Subject) grant() (refused error) {
	if wanted := s.Settings().Expose; s.May(operation.Rollout) || !s.State.Started() {
		if refused = s.claim(wanted); refused == nil {
			s.State.Expose, s.State.Routed = wanted, s.State.Routed || wanted.Via == v1alpha1.ViaTLSRoute
		}
	}
	// The state can be edited by the stack's users, so it is no proof of a claim.
	if err := s.claim(s.State.Expose); err != nil {
		refused, s.State.Expose = cmp.Or(refused, err), v1alpha1.Expose{Service: s.State.Expose.Service}
	}
	return refused
}

// Locate sets the Addresses.
func (s *Subject) Locate(ctx context.Context) error {
	refused := s.grant()
	expose := serverconfig.Exposure(s.State.Expose)
	s.Status.Hostname, s.Status.Gateway.Hostnames = claimedHostname(expose), nil

	assigned, pending := s.assignedAddresses(ctx, expose.Service.Type)
	if _, transient := outcome.Split(errors.Join(pending, s.findAPIService(ctx))); transient != nil {
		return s.Stop(transient) // Credentials must not lose an address for that.
	}
	if expose.Hostname != "" {
		named := scope.Address{Host: expose.Hostname, Port: workload.HTTPSPort}
		switch {
		case expose.Via == v1alpha1.ViaGateway:
			named.Port, s.Status.Gateway.Hostnames = s.Gateway.Port, []string{expose.Hostname}
		case expose.Via == v1alpha1.ViaService && len(assigned) > 0:
			named.Port = assigned[0].Port
		}
		s.Addresses = append(s.Addresses, named)
	}
	if s.Addresses = append(s.Addresses, assigned...); s.Gateway.Domain != "" {
		given := s.Render.Hostname(s.Gateway.Domain)
		s.Addresses = append(s.Addresses, scope.Address{Host: given, Port: s.Gateway.Port})
		s.Status.Gateway.Hostnames = slices.Compact(append(s.Status.Gateway.Hostnames, given))
	}
	refused = cmp.Or(refused, s.dropForbiddenAddresses())

	s.Status.InternalEndpoint, s.Status.Endpoint = s.Render.Endpoint(), s.Render.Endpoint()
	if len(s.Addresses) > 0 {
		s.Addresses[0].Port = cmp.Or(expose.Port, s.Addresses[0].Port)
		s.Status.Endpoint = s.Addresses[0].URL()
	} else if s.Settings().ViaGateway {
		refused = cmp.Or[error](refused, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "spec.expose.hostname: is required with via: Gateway, since the gateway has no domain"))
	}
	return s.Secondary(errors.Join(refused, pending))
}

// dropForbiddenAddresses keeps out of the certificate what a supplied CA may not sign. Clients would refuse it under
// all its names.
func (s *Subject) dropForbiddenAddresses() (refused error) {
	for _, ca := range s.State.Keyring.SuppliedCAs() {
		s.Addresses = slices.DeleteFunc(s.Addresses, func(a scope.Address) bool {
			invalid, ok := errors.AsType[x509.CertificateInvalidError](ca.CanSign([]string{a.Host}, s.Now))
			forbidden := ok && invalid.Reason == x509.CANotAuthorizedForThisName
			if forbidden {
				refused = outcome.Stalled(v1alpha1.ReasonInvalidSpec, "spec.certificates.ca: its name constraints forbid %s, an address of the stack", a.Host)
			}
			return forbidden
		})
	}
	return refused
}

// assignedAddresses are those that the cluster has given the stack's Service.
func (s *Subject) assignedAddresses(ctx context.Context, kind corev1.ServiceType) (assigned []scope.Address, err error) {
	if kind == corev1.ServiceTypeClusterIP {
		return nil, nil
	}
	name := s.Render.Name(workload.APIServer)
	service, err := child.Get[corev1.Service](ctx, s.Client, s.Key.Namespace, name)
	switch {
	case service == nil || service.Spec.Type != kind || len(service.Spec.Ports) == 0:
	case kind == corev1.ServiceTypeLoadBalancer:
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			if host := cmp.Or(ingress.Hostname, ingress.IP); host != "" {
				assigned = append(assigned, scope.Address{Host: host, Port: workload.HTTPSPort})
			}
		}
	default:
		var host string
		if host, err = s.nodeAddress(ctx); host != "" {
			assigned = []scope.Address{{Host: host, Port: service.Spec.Ports[0].NodePort}}
		}
	}
	if err == nil && len(assigned) == 0 {
		err = outcome.Waiting(v1alpha1.ReasonWaitingForAddress, "waiting for the cluster to give Service %s an address", name)
	}
	return assigned, err
}

// nodeAddress stays with one node for as long as that exists, since a change of it changes kubeconfigs.
func (s *Subject) nodeAddress(ctx context.Context) (string, error) {
	if s.State.Node != "" {
		if node, err := child.Get[corev1.Node](ctx, s.Live, "", s.State.Node); err != nil || addressOf(node) != "" {
			return addressOf(node), err
		}
	}
	var nodes corev1.NodeList
	err := s.Live.List(ctx, &nodes, client.Limit(16))
	for i := range nodes.Items {
		if node := &nodes.Items[i]; addressOf(node) != "" && !node.Spec.Unschedulable || i == len(nodes.Items)-1 {
			s.State.Node = node.Name
			return addressOf(node), nil
		}
	}
	return "", err
}

func addressOf(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP} {
		for _, a := range ptr.Deref(node, corev1.Node{}).Status.Addresses {
			if a.Type == kind {
				return a.Address
			}
		}
	}
	return ""
}

// ConfirmNames waits until the servers have read a certificate for the addresses that kubeconfigs now name.
func (s *Subject) ConfirmNames(ctx context.Context) error {
	var hosts []string
	for _, a := range s.Addresses {
		hosts = append(hosts, a.Host)
	}
	if slices.Equal(hosts, s.State.ConfirmedNames) {
		return nil
	}
	identity, err := s.ServerTLS()
	if err != nil {
		return s.Unfinished(operation.Rollout, err)
	}
	identity.VerifyConnection = func(connection tls.ConnectionState) (err error) {
		for _, host := range hosts {
			err = errors.Join(err, connection.PeerCertificates[0].VerifyHostname(host))
		}
		return err
	}
	for _, pod := range s.ServingPods() {
		// A server that the operator cannot reach gets the benefit of the doubt.
		_, _, err := pods.Ask(ctx, identity, "https://"+pods.Address(pod, workload.APIServerPort)+"/livez")
		if _, outdated := errors.AsType[x509.HostnameError](err); outdated {
			pods.Refresh(ctx, s.Client, s.Now, s.ServingPods()...)
			s.RunAgainBy(s.Now.Add(time.Second))
			return s.Unfinished(operation.Rollout, outcome.Waiting(v1alpha1.ReasonProgressing, "waiting for pod %s to read its new certificate", pod.Name))
		}
	}
	s.State.ConfirmedNames = hosts
	return nil
}

// findAPIService lets the pods of mode Host call their API server at an address. They can always call it by name.
func (s *Subject) findAPIService(ctx context.Context) error {
	if s.Target == nil || s.Target.Config.Host == nil {
		return nil
	}
	service, err := child.Get[corev1.Service](ctx, s.Client, s.Key.Namespace, s.Render.Name(workload.APIServer))
	if service == nil || net.ParseIP(service.Spec.ClusterIP) == nil {
		return err
	}
	if !slices.ContainsFunc(s.State.Keyring.SuppliedCAs(), func(ca *pki.KeyPair) bool { return ca.CanSign([]string{service.Spec.ClusterIP}, s.Now) != nil }) {
		s.APIService = service
	}
	return nil
}
