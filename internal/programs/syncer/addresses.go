package syncer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/controlplane/controller/defaultservicecidr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The widest ranges that a host without ServiceCIDRs can have.
const widestIPv4, widestIPv6 = 12, 108

// hostRanges let the stack's server accept the addresses that the host gives to copies.
func (s *syncer) hostRanges(ctx context.Context) (ranges []networkingv1.ServiceCIDR) {
	known := s.view(ctx).ServiceCIDRs
	if len(known) == 0 && s.nameserver.Is4() {
		known = []string{netip.PrefixFrom(s.nameserver, widestIPv4).Masked().String()}
	} else if len(known) == 0 {
		known = []string{netip.PrefixFrom(s.nameserver, widestIPv6).Masked().String()}
	}
	for _, text := range known {
		if cidr, err := netip.ParsePrefix(text); err == nil && cidr.Addr().Is4() == s.nameserver.Is4() {
			name := "host-" + strings.NewReplacer(":", "-", ".", "-", "/", "-").Replace(text)
			ranges = append(ranges, networkingv1.ServiceCIDR{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{text}}})
		}
	}
	return ranges
}

func (s *syncer) serviceCIDRs() standIns[networkingv1.ServiceCIDR, *networkingv1.ServiceCIDR] {
	wanted := func(ctx context.Context, key client.ObjectKey) (*networkingv1.ServiceCIDR, error) {
		return named(s.hostRanges(ctx), key.Name), nil
	}
	return standIns[networkingv1.ServiceCIDR, *networkingv1.ServiceCIDR]{s, wanted, func(own, wanted *networkingv1.ServiceCIDR) { own.Spec = wanted.Spec }}
}

// Why a Service of the tenant's cannot have an address of the host's.
var (
	errTaken   = errors.New("another of this cluster's Services has it")
	errForeign = errors.New("this cluster's Services cannot have it")
)

// checkAddress returns errTaken, errForeign, nil, or an error that will pass.
func (s *syncer) checkAddress(ctx context.Context, service client.ObjectKey, text string) error {
	var ranges networkingv1.ServiceCIDRList
	var holders corev1.ServiceList
	address, err := netip.ParseAddr(text)
	err = errors.Join(err, s.tenant.List(ctx, &ranges, client.UnsafeDisableDeepCopy),
		s.tenant.List(ctx, &holders, client.MatchingFields{byAddress: text}, client.UnsafeDisableDeepCopy))
	if err != nil {
		return err
	}
	holds := func(candidate networkingv1.ServiceCIDR) bool {
		return !terminating(&candidate) && slices.ContainsFunc(candidate.Spec.CIDRs, func(text string) bool {
			cidr, err := netip.ParsePrefix(text)
			return err == nil && cidr.Contains(address)
		})
	}
	first := named(ranges.Items, defaultservicecidr.DefaultServiceCIDRName)
	switch {
	case first != nil && strings.Contains(first.Spec.CIDRs[0], ":") != address.Is6():
		return errForeign
	case slices.ContainsFunc(keysOf(holders.Items), func(holder client.ObjectKey) bool { return holder != service }):
		return errTaken
	case slices.ContainsFunc(ranges.Items, holds):
		return nil
	}
	// A policy of the tenant's may forbid further ranges.
	wanted := s.hostRanges(ctx)
	if i := slices.IndexFunc(wanted, holds); i >= 0 && isRefused(s.tenant.Create(ctx, &wanted[i], client.DryRunAll)) {
		return errForeign
	}
	return fmt.Errorf("no ServiceCIDR holds %s yet", address)
}
