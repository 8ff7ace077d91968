// Package internet knows which addresses are public. A stack's egress rule and its NetworkPolicies both go by it.
package internet

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
)

// NAT64 addresses end in the IPv4 address that a gateway translates them to.
var NAT64 = netip.MustParsePrefix("64:ff9b::/96")

// global is all of IPv4, and the only part of IPv6 that is handed out for public use.
var global = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("2000::/3")}

// nonPublic holds the parts of those that do not lead to the public Internet.
var nonPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this network; 0.0.0.0 reaches the local host
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("34.118.224.0/20"),  // Services on GKE
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and many pod networks
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent, local to each machine
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local, with the clouds' metadata services
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("224.0.0.0/4"),      // multicast
	netip.MustParsePrefix("240.0.0.0/4"),      // reserved, and some pod networks
	netip.MustParsePrefix("2001::/23"),        // protocol assignments, with Teredo tunnels to any IPv4 address
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4 tunnels to any IPv4 address
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// Has reports whether an address is public.
func Has(addr netip.Addr) bool {
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return slices.ContainsFunc(global, contains) && !slices.ContainsFunc(nonPublic, contains)
}

// Overlaps reports whether a range has a public address.
func Overlaps(prefix netip.Prefix) bool { return slices.ContainsFunc(public(), prefix.Overlaps) }

var public = sync.OnceValue(func() []netip.Prefix { return Ranges() })

// Ranges returns the fewest ranges that hold just the public addresses outside the given ranges, in order.
func Ranges(except ...netip.Prefix) (ranges []netip.Prefix) {
	for _, prefix := range global {
		ranges = append(ranges, Subtract(prefix, slices.Concat(nonPublic, except))...)
	}
	return ranges
}

// Subtract returns the fewest ranges that hold just the addresses of a range outside the holes, in order.
func Subtract(prefix netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	if !slices.ContainsFunc(holes, prefix.Overlaps) {
		return []netip.Prefix{prefix}
	}
	if slices.ContainsFunc(holes, func(outer netip.Prefix) bool { return outer.Bits() <= prefix.Bits() && outer.Overlaps(prefix) }) {
		return nil
	}
	bits, bytes := prefix.Bits(), prefix.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return append(Subtract(netip.PrefixFrom(prefix.Addr(), bits+1), holes), Subtract(netip.PrefixFrom(upper, bits+1), holes)...)
}

// ParseRanges reads the CIDRs of a flag.
func ParseRanges(texts []string) (ranges []netip.Prefix, _ error) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a CIDR", text)
		}
		if prefix.Addr().Is4In6() { // It would match nothing, since addresses are compared in their IPv4 form.
			return nil, fmt.Errorf("write %q as an IPv4 CIDR", text)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}
