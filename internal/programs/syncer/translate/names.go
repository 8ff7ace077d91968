package translate

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// apiName is in the server's certificate, which has no address that the host could route.
func (c *podCopy) apiName() string { return "kubernetes.default.svc." + c.Domain }

// SearchesCluster says whether a pod's resolver is the cluster's.
func SearchesCluster(pod *corev1.PodSpec) bool {
	return pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet || !pod.HostNetwork && pod.DNSPolicy != corev1.DNSNone && pod.DNSPolicy != corev1.DNSDefault
}

func (c *podCopy) resolver(own *corev1.PodSpec) {
	spec := &c.hosted.Spec
	if !SearchesCluster(own) {
		spec.HostAliases = append(spec.HostAliases, corev1.HostAlias{IP: c.API, Hostnames: []string{c.apiName()}})
	}
	if spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, own.DNSConfig; own.DNSPolicy == corev1.DNSNone {
		return
	}
	const maxNameservers = 3
	config := ptr.Deref(own.DNSConfig, corev1.PodDNSConfig{})
	config.Nameservers = append([]string{c.Nameserver}, config.Nameservers[:min(len(config.Nameservers), maxNameservers-1)]...)
	// The node's own resolver is out of a pod's reach. The syncer asks the host's about the world instead.
	if spec.DNSConfig = &config; !SearchesCluster(own) {
		return
	}
	config.Searches = append([]string{c.own.Namespace + ".svc." + c.Domain, "svc." + c.Domain, c.Domain}, config.Searches...)
	if !slices.ContainsFunc(config.Options, func(option corev1.PodDNSConfigOption) bool { return option.Name == "ndots" }) {
		config.Options = append(config.Options, corev1.PodDNSConfigOption{Name: "ndots", Value: new("5")})
	}
}

// hostname gives the copy the names that a kubelet would give the pod.
func (c *podCopy) hostname(own *corev1.PodSpec) {
	spec, short := &c.hosted.Spec, cmp.Or(own.Hostname, c.own.Name)
	short = strings.TrimRight(short[:min(len(short), validation.DNS1123LabelMaxLength)], "-.")
	spec.Hostname, spec.HostnameOverride = strings.ReplaceAll(short, ".", "-"), own.HostnameOverride
	qualified := short + "." + own.Subdomain + "." + c.own.Namespace + ".svc." + c.Domain
	if own.Subdomain != "" {
		spec.Subdomain = c.name(own.Subdomain)
	}
	switch {
	case own.HostnameOverride != nil || own.HostNetwork:
	case own.Subdomain != "" && ptr.Deref(own.SetHostnameAsFQDN, false):
		spec.HostnameOverride = &qualified
	case own.Subdomain != "":
		c.rewriteHosts(qualified)
	case short != spec.Hostname:
		spec.HostnameOverride = &short // Only that field takes dots.
	}
}
