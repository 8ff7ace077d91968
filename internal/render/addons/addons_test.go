package addons

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/render/serverconfig"
)

func TestImageOf(t *testing.T) {
	for _, tc := range []struct{ given, standard, want string }{
		{"", "example.com/proxy:v1", "example.com/proxy:v1"},
		{"mirror:5000/proxy", "example.com:443/proxy:v1", "mirror:5000/proxy:v1"},
		{"mirror/proxy", "example.com/proxy@sha256:abc", "mirror/proxy@sha256:abc"},
		{"mirror/proxy", "example.com:443/proxy", "mirror/proxy"},
		{"mirror/proxy:mine", "example.com/proxy:v1", "mirror/proxy:mine"},
	} {
		if got := imageOf(v1alpha1.Addon{Image: tc.given}, tc.standard); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestManifests(t *testing.T) {
	off := v1alpha1.Addon{Enabled: new(false)}
	none := v1alpha1.NodeWorkloads{TunnelAgent: off, KubeProxy: v1alpha1.KubeProxy{Addon: off}, CoreDNS: v1alpha1.CoreDNS{Addon: off}}
	for name, tc := range map[string]struct {
		host, dns   string
		spec        v1alpha1.NodeWorkloads
		has, hasNot []string
		warns       bool
	}{
		"an address": {host: "203.0.113.7", dns: "10.128.0.10",
			has: []string{"- 203.0.113.7\n", "- ip: 203.0.113.7\n", "port: 30443", "/kube-proxy:v1.36.0", "clusterIP: 10.128.0.10", "path: /lib/modules"}, hasNot: []string{"--relay", "NET_ADMIN", "hostPID"}},
		"renewal": {host: "203.0.113.7", dns: "10.128.0.10", spec: v1alpha1.NodeWorkloads{RenewAutomatically: true},
			has: []string{"- node-renewer\n", "hostPID: true", "path: /etc/kubernetes\n", "kind: Lease"}},
		"a name":              {host: "demo.example.com", dns: "10.128.0.10", has: []string{"- 192.0.0.8\n", "--relay=192.0.0.8:6447"}},
		"another family":      {host: "203.0.113.7", dns: "fd00::a", has: []string{"addressType: IPv6", "--relay=[100::1]:6447"}},
		"no add-ons":          {host: "203.0.113.7", dns: "10.128.0.10", spec: none, has: []string{"cluster-info"}, hasNot: []string{"DaemonSet", "Deployment", "ServiceAccount"}},
		"a name and no agent": {host: "demo.example.com", dns: "10.128.0.10", spec: none, warns: true},
		"text for kube-proxy": {host: "203.0.113.7", dns: "10.128.0.10",
			spec: v1alpha1.NodeWorkloads{KubeProxy: v1alpha1.KubeProxy{ExtraArgs: []string{"--v=$(NODE_NAME)"}}}, has: []string{"--v=$$(NODE_NAME)"}},
	} {
		c := Cluster{Nodes: serverconfig.Nodes{Release: "v1.36.0", DNSAddress: netip.MustParseAddr(tc.dns)}, Spec: tc.spec, Host: tc.host, Port: 30443, Image: "apistack:1", RenewerImage: "apistack:2"}
		manifests, err := c.Manifests()
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range slices.Concat(tc.has, tc.hasNot) {
			if has := strings.Contains(string(manifests), text); has != slices.Contains(tc.has, text) {
				t.Errorf("%s: the manifests hold %q: %t", name, text, has)
			}
		}
		if warnings := c.Warnings(); (len(warnings) > 0) != tc.warns {
			t.Errorf("%s: the warnings are %q", name, warnings)
		}
	}
}
