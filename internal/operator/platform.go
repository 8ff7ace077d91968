package operator

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

// detect adds to a platform what the cluster itself tells.
func detect(platform workload.Platform, mapper meta.RESTMapper, server discovery.ServerVersionInterface, host string) (workload.Platform, error) {
	_, err := mapper.RESTMapping(schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}, "v1")
	if err != nil && !meta.IsNoMatchError(err) {
		return platform, fmt.Errorf("finding out whether the cluster is OpenShift: %w", err)
	}
	platform.OpenShift = err == nil

	info, err := server.ServerVersion()
	if err != nil {
		return platform, fmt.Errorf("asking for the cluster's version: %w", err)
	}
	release, err := version.ParseGeneric(info.GitVersion)
	platform.PlainAffinity = err == nil && release.LessThan(version.MajorMinor(1, 31))

	// A pod knows the API by the address of a Service.
	service, err := netip.ParseAddrPort(strings.TrimPrefix(host, "https://"))
	platform.IPv6 = err == nil && service.Addr().Is6()
	if resolver, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		platform.Domain = translate.DomainOf(resolver.Search)
	}
	return platform, nil
}
