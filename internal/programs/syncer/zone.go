package syncer

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// records returns all that a name has, given its labels below the domain from right to left: svc, the namespace, the
// Service, and then a pod's host name, or a protocol and a port.
func (n *nameserver) records(ctx context.Context, name string, labels []string) (_ []dns.RR, exists bool, _ error) {
	switch {
	case len(labels) > 0 && labels[0] != "svc" && labels[0] != "pod":
		return nil, false, nil
	case len(labels) < 3:
		return nil, true, nil // There may be names below it.
	case labels[0] == "pod":
		records := addressRecords(name, strings.ReplaceAll(labels[2], "-", "."), strings.ReplaceAll(labels[2], "-", ":"))
		return records, len(labels) == 3 && len(records) > 0, nil
	}
	key := client.ObjectKey{Namespace: labels[1], Name: labels[2]}
	service, err := get[corev1.Service](ctx, n.tenant, key)
	if service == nil && key == translate.API { // It is being replaced.
		service = &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	} else if service == nil {
		return nil, false, err
	}
	var records []dns.RR
	switch rest := labels[3:]; {
	case service.Spec.Type == corev1.ServiceTypeExternalName && len(rest) == 0:
		records = []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)}}
	case len(rest) == 0:
		var addresses []string
		addresses, err = n.addresses(ctx, service)
		records = append(addressRecords(name, addresses...), n.portRecords(ctx, name, service, func(string, corev1.Protocol) bool { return true })...)
	case len(rest) == 1:
		for _, endpoint := range n.endpoints(ctx, service) {
			if endpoint.hostname == rest[0] {
				records = append(records, addressRecords(name, endpoint.address)...)
			}
		}
	case len(rest) == 2:
		records = n.portRecords(ctx, name, service, func(port string, protocol corev1.Protocol) bool {
			return strings.EqualFold(rest[0], "_"+string(protocol)) && rest[1] == "_"+port
		})
	}
	return records, len(records) > 0, err
}

// addresses are those on the host, even for a Service that has another in the stack.
func (n *nameserver) addresses(ctx context.Context, service *corev1.Service) (addresses []string, _ error) {
	switch imported := n.view(ctx).Import(client.ObjectKeyFromObject(service)); {
	case translate.IsAPI(service):
		return net.DefaultResolver.LookupHost(ctx, n.apiHost)
	case imported != nil && translate.IsStandIn(service):
		addresses, err := net.DefaultResolver.LookupHost(ctx, imported.Host)
		if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
			return nil, nil
		}
		return addresses, err
	case service.Spec.ClusterIP == corev1.ClusterIPNone:
		for _, endpoint := range n.endpoints(ctx, service) {
			addresses = append(addresses, endpoint.address)
		}
		return addresses, nil
	}
	hosted, err := get[corev1.Service](ctx, n.host, n.hostKey(client.ObjectKeyFromObject(service)))
	return ptr.Deref(hosted, corev1.Service{}).Spec.ClusterIPs, err
}

type endpoint struct {
	hostname, address string
	ports             []discoveryv1.EndpointPort
}

// endpoints are the ready ones.
func (n *nameserver) endpoints(ctx context.Context, service *corev1.Service) (ready []endpoint) {
	for _, slice := range n.slicesOf(ctx, service) {
		for _, e := range slice.Endpoints {
			if len(e.Addresses) > 0 && ptr.Deref(e.Conditions.Ready, true) {
				ready = append(ready, endpoint{hostnameOf(e), e.Addresses[0], slice.Ports})
			}
		}
	}
	return ready
}

func hostnameOf(e discoveryv1.Endpoint) string {
	return ptr.Deref(e.Hostname, strings.NewReplacer(".", "-", ":", "-").Replace(e.Addresses[0]))
}

func (n *nameserver) nameOf(service client.ObjectKey) string {
	return dns.Fqdn(service.Name + "." + service.Namespace + ".svc." + n.Domain)
}

func (n *nameserver) portRecords(ctx context.Context, name string, service *corev1.Service, wanted func(string, corev1.Protocol) bool) (records []dns.RR) {
	own := n.nameOf(client.ObjectKeyFromObject(service))
	add := func(target, portName string, protocol corev1.Protocol, port int32) {
		if wanted(portName, protocol) {
			records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 1, Port: uint16(port), Target: target}) //nolint:gosec // The API checks ports.
		}
	}
	if service.Spec.ClusterIP != corev1.ClusterIPNone {
		for _, port := range service.Spec.Ports {
			add(own, port.Name, port.Protocol, port.Port)
		}
		return records
	}
	for _, endpoint := range n.endpoints(ctx, service) {
		for _, port := range endpoint.ports {
			add(endpoint.hostname+"."+own, ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, corev1.ProtocolTCP), ptr.Deref(port.Port, 0))
		}
	}
	return records
}

// addressRecords passes over what is no address.
func addressRecords(name string, addresses ...string) (records []dns.RR) {
	for _, text := range addresses {
		if ip, err := netip.ParseAddr(text); err == nil && ip.Is4() {
			records = append(records, &dns.A{Hdr: header(name, dns.TypeA), A: ip.AsSlice()})
		} else if err == nil {
			records = append(records, &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: ip.AsSlice()})
		}
	}
	return records
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}
