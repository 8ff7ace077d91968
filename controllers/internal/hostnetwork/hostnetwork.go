// Package hostnetwork finds the management cluster's own addresses among those that look public, so that stacks can be
// kept from them. Most IPv4 clusters have none, and most IPv6 clusters do.
package hostnetwork

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"apistack.dev/apistack/internal/internet"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=servicecidrs,verbs=list;watch

const (
	// publicIndex lists the objects that have a public range.
	publicIndex, indexed = "publicRanges", "some"
	// subnetBits stand for an IPv6 subnet, in which a cloud puts a node's pods too.
	subnetBits = 64
	// mostRanges bounds the size of every stack's NetworkPolicy.
	mostRanges = 64
)

// A Survey reads the cluster's Nodes and ServiceCIDRs from a cache. The zero value knows of none.
type Survey struct {
	// Kinds are what to watch, with Changed.
	Kinds []client.Object
	cache client.Reader
}

// NewSurvey does without ServiceCIDRs before Kubernetes 1.33.
func NewSurvey(ctx context.Context, manager ctrl.Manager) (Survey, error) {
	s := Survey{cache: manager.GetCache()}
	for _, kind := range []client.Object{&corev1.Node{}, &networkingv1.ServiceCIDR{}} {
		switch err := manager.GetFieldIndexer().IndexField(ctx, kind, publicIndex, func(object client.Object) []string {
			if len(rangesOf(object)) == 0 {
				return nil
			}
			return []string{indexed}
		}); {
		case err == nil:
			s.Kinds = append(s.Kinds, kind)
			// Without the right to list it, the cache would keep the operator from starting, for ever and in silence.
			if err := manager.GetAPIReader().List(ctx, listOf(kind), client.Limit(1)); apierrors.IsForbidden(err) {
				return s, fmt.Errorf("the operator needs the ClusterRole of its own release: %w", err)
			}
		case !meta.IsNoMatchError(err):
			return s, fmt.Errorf("watching the cluster's addresses: %w", err)
		}
	}
	return s, nil
}

func listOf(kind client.Object) client.ObjectList {
	if _, isNode := kind.(*corev1.Node); isNode {
		return &corev1.NodeList{}
	}
	return &networkingv1.ServiceCIDRList{}
}

// Changed passes the events that may change the Ranges. Stacks are reconciled after the first list anyway.
var Changed = predicate.Funcs{
	CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList && len(rangesOf(e.Object)) > 0 },
	DeleteFunc: func(e event.DeleteEvent) bool { return len(rangesOf(e.Object)) > 0 },
	UpdateFunc: func(e event.UpdateEvent) bool { return !slices.Equal(rangesOf(e.ObjectOld), rangesOf(e.ObjectNew)) },
}

// Ranges returns the public ones of the cluster's ranges and of the given ones, in order.
func (s Survey) Ranges(ctx context.Context, given []netip.Prefix) ([]netip.Prefix, error) {
	var found []netip.Prefix
	for _, kind := range s.Kinds {
		list := listOf(kind)
		err := s.cache.List(ctx, list, client.MatchingFields{publicIndex: indexed}, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(object runtime.Object) error {
				found = append(found, rangesOf(object)...)
				return nil
			})
		}
		if err != nil {
			return nil, fmt.Errorf("reading the cluster's addresses: %w", err)
		}
	}
	return summarize(given, found), nil
}

func rangesOf(object runtime.Object) (public []netip.Prefix) {
	var texts []string
	switch object := object.(type) {
	case *networkingv1.ServiceCIDR:
		texts = object.Spec.CIDRs
	case *corev1.Node:
		texts = slices.Clone(object.Spec.PodCIDRs)
		for _, address := range object.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
				texts = append(texts, netip.PrefixFrom(ip, ip.BitLen()).String())
			}
		}
	}
	for _, text := range texts {
		if cidr, err := netip.ParsePrefix(text); err == nil && internet.Overlaps(cidr) {
			public = append(public, netip.PrefixFrom(cidr.Addr(), min(cidr.Bits(), subnetBits)).Masked())
		}
	}
	return public
}

// Cover returns few ranges that hold some addresses.
func Cover(addresses []netip.Addr) []netip.Prefix {
	var ranges []netip.Prefix
	for _, address := range addresses {
		ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
	}
	return summarize(nil, ranges)
}

// summarize widens the longest of the ranges that were found until they are few enough. So it errs towards refusing.
func summarize(given, found []netip.Prefix) []netip.Prefix {
	given = slices.DeleteFunc(slices.Clone(given), func(cidr netip.Prefix) bool { return !internet.Overlaps(cidr) })
	for shift := 1; ; shift++ {
		all := outermost(slices.Concat(given, found))
		if len(all) <= len(given)+mostRanges {
			return all
		}
		for i, cidr := range found {
			found[i] = netip.PrefixFrom(cidr.Addr(), min(cidr.Bits(), min(cidr.Addr().BitLen(), subnetBits)-shift)).Masked()
		}
	}
}

// outermost sorts ranges, and drops those that lie in another.
func outermost(ranges []netip.Prefix) (kept []netip.Prefix) {
	slices.SortFunc(ranges, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	for _, cidr := range ranges {
		if len(kept) == 0 || !kept[len(kept)-1].Overlaps(cidr) {
			kept = append(kept, cidr)
		}
	}
	return kept
}
