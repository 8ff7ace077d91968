package syncer

import (
	"context"
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/internet"
	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// reverse names the stack's own Services and endpoints, and public addresses. It names nothing else of the host's.
func (n *nameserver) reverse(ctx context.Context, question dns.Question) *dns.Msg {
	address, ok := addressOfName(question.Name)
	if !ok {
		return failure(dns.RcodeNameError)
	}
	names, err := n.namesOf(ctx, address.String())
	switch {
	case err != nil:
		return failure(dns.RcodeServerFailure)
	case len(names) == 0 && internet.Has(address):
		// The host's own ranges may be public.
		if reply := n.forward(ctx, question); !slices.ContainsFunc(reply.Answer, func(record dns.RR) bool {
			pointer, ok := record.(*dns.PTR)
			return ok && dns.IsSubDomain(n.hidden, pointer.Ptr)
		}) {
			return reply
		}
	}
	reply := &dns.Msg{MsgHdr: dns.MsgHdr{Authoritative: true}}
	if len(names) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	for _, name := range names {
		if question.Qtype == dns.TypePTR {
			reply.Answer = append(reply.Answer, &dns.PTR{Hdr: header(question.Name, dns.TypePTR), Ptr: name})
		}
	}
	return reply
}

// namesOf prefers the names that an endpoint has been given. Programs take the first for the host's own.
func (n *nameserver) namesOf(ctx context.Context, address string) ([]string, error) {
	var copies corev1.ServiceList
	var all discoveryv1.EndpointSliceList
	at := []client.ListOption{client.MatchingFields{byAddress: address}, client.UnsafeDisableDeepCopy}
	err := errors.Join(n.host.List(ctx, &copies, at...), n.tenant.List(ctx, &all, at...))
	for _, imported := range n.view(ctx).Imports {
		if imported.ClusterIP == address {
			return []string{n.nameOf(imported.As)}, nil
		}
	}
	if len(copies.Items) > 0 {
		service, _ := translate.Original(&copies.Items[0])
		return []string{n.nameOf(service)}, nil
	}
	given, derived := sets.New[string](), sets.New[string]()
	for i := range all.Items {
		slice := &all.Items[i]
		service := client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		for _, e := range slice.Endpoints {
			switch {
			case service.Name == "" || len(e.Addresses) == 0 || e.Addresses[0] != address || !ptr.Deref(e.Conditions.Ready, true):
			case e.Hostname != nil:
				given.Insert(hostnameOf(e) + "." + n.nameOf(service))
			default:
				derived.Insert(hostnameOf(e) + "." + n.nameOf(service))
			}
		}
	}
	if len(given) > 0 {
		return sets.List(given), err
	}
	return sets.List(derived), err
}

// addressOfName undoes dns.ReverseAddr.
func addressOfName(name string) (netip.Addr, bool) {
	labels := dns.SplitDomainName(strings.ToLower(name))
	slices.Reverse(labels)
	switch {
	case len(labels) == 2+4 && labels[1] == "in-addr":
		address, err := netip.ParseAddr(strings.Join(labels[2:], "."))
		return address, err == nil
	case len(labels) == 2+32 && labels[1] == "ip6":
		raw, err := hex.DecodeString(strings.Join(labels[2:], ""))
		address, ok := netip.AddrFromSlice(raw)
		return address, ok && err == nil
	}
	return netip.Addr{}, false
}
