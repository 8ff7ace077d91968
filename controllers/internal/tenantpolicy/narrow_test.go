package tenantpolicy

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

var stack = workload.For(&v1alpha1.ApiServerStack{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "demo"}})

// A party is one end of a call. It has a namespace if it is a pod.
type party struct {
	namespace string
	labels    map[string]string
	address   string
}

func tenantPod(namespace, app string, marks ...string) party {
	hosted, _ := translate.Translator{}.Pod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}}}, translate.Surroundings{Marks: marks})
	return party{namespace: stack.WorkloadNamespace(), labels: hosted.Labels}
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && (selector == nil || parsed.Matches(set))
}

// allows is what a network plugin makes of some policies.
func allows(policies []networkingv1.NetworkPolicySpec, direction networkingv1.PolicyType, pod, other party, number int32) bool {
	isPeer := func(p peer) bool {
		if p.IPBlock != nil {
			return other.address != "" && netip.MustParsePrefix(p.IPBlock.CIDR).Contains(netip.MustParseAddr(other.address))
		}
		return other.namespace != "" && (p.NamespaceSelector != nil || other.namespace == pod.namespace) &&
			selects(p.NamespaceSelector, labels.Set{corev1.LabelMetadataName: other.namespace}) && selects(p.PodSelector, other.labels)
	}
	isPort := func(p port) bool {
		return ptr.Deref(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP && (p.Port == nil || p.Port.IntVal <= number && number <= ptr.Deref(p.EndPort, p.Port.IntVal))
	}
	var rules []allowance
	for _, policy := range policies {
		for _, rule := range policy.Ingress {
			if direction == networkingv1.PolicyTypeIngress && selects(&policy.PodSelector, pod.labels) {
				rules = append(rules, allowance{rule.From, rule.Ports})
			}
		}
		for _, rule := range policy.Egress {
			if direction == networkingv1.PolicyTypeEgress && selects(&policy.PodSelector, pod.labels) {
				rules = append(rules, allowance{rule.To, rule.Ports})
			}
		}
	}
	return slices.ContainsFunc(rules, func(rule allowance) bool {
		return (len(rule.peers) == 0 || slices.ContainsFunc(rule.peers, isPeer)) && (len(rule.ports) == 0 || slices.ContainsFunc(rule.ports, isPort))
	})
}

// policiesWith returns the stack's own, and those that are made of one of the tenant's.
func policiesWith(t *testing.T, spec string) (all []networkingv1.NetworkPolicySpec) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	var own networkingv1.NetworkPolicy
	var wish translate.Policy
	must(yaml.UnmarshalStrict([]byte("{metadata: {namespace: shop}, spec: {policyTypes: [Ingress, Egress], "+spec+"}}"), &own))
	namespaces := []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, {ObjectMeta: metav1.ObjectMeta{Name: "bank", Labels: map[string]string{"trusted": "yes"}}}}
	stored, err := translate.Translator{}.NetworkPolicy(&own, namespaces, netip.MustParseAddr("10.96.0.7"))
	must(err)
	must(json.Unmarshal([]byte(stored.Data[translate.PolicyKey]), &wish))

	imported := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "postgres"}, Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(5432)}},
	}}
	host := v1alpha1.HostWorkloads{Quota: map[string]intstr.IntOrString{"services.nodeports": intstr.FromInt32(1)}}
	for _, manifest := range stack.HostPolicies(host, []string{"10.9.0.0/16"}, []*corev1.Service{imported}) {
		var ceiling networkingv1.NetworkPolicy
		encoded, err := json.Marshal(manifest)
		must(err)
		must(json.Unmarshal(encoded, &ceiling))
		all = append(all, ceiling.Spec)
		if made, _ := narrow(&ceiling, wish); made != nil {
			all = append(all, *made)
		}
	}
	return all
}

func TestATenantOnlyNarrows(t *testing.T) {
	const in, out = networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress
	isolated := []string{translate.IngressIsolatedLabel, translate.EgressIsolatedLabel}
	web, exposed := tenantPod("shop", "web", isolated...), tenantPod("shop", "web", append(isolated, translate.ExposedLabel)...)
	neighbour := tenantPod("shop", "db")
	neighbour.namespace = "another-tenant"
	calls := []struct {
		name       string
		direction  networkingv1.PolicyType
		pod, other party
		port       int32
	}{
		{"from db", in, web, tenantPod("shop", "db"), 80},
		{"from bank", in, web, tenantPod("bank", "db"), 80},
		{"from neighbour", in, web, neighbour, 80},
		{"from world", in, web, party{address: "8.8.8.8"}, 80},
		{"exposed to world", in, exposed, party{address: "8.8.8.8"}, 80},
		{"to db", out, web, tenantPod("shop", "db"), 5432},
		{"to neighbour", out, web, neighbour, 5432},
		{"to api", out, web, party{namespace: "team", labels: stack.Selector(workload.APIServer)}, 6443},
		{"to etcd", out, web, party{namespace: "team", labels: stack.Selector(workload.Etcd)}, 2379},
		{"to import", out, web, party{namespace: "team", labels: map[string]string{"app": "postgres"}}, 5432},
		{"to import's other port", out, web, party{namespace: "team", labels: map[string]string{"app": "postgres"}}, 22},
		{"to world", out, web, party{address: "8.8.8.8"}, 443},
		{"to allowed", out, web, party{address: "10.9.0.1"}, 443},
		{"to private", out, web, party{address: "10.0.0.1"}, 443},
		{"to metadata", out, web, party{address: "169.254.169.254"}, 80},
	}
	everything := []string{"from db", "from bank", "exposed to world", "to db", "to api", "to import", "to world", "to allowed"}
	for spec, want := range map[string][]string{
		"":                            nil,
		"ingress: [{}], egress: [{}]": everything,
		"ingress: [{from: [{ipBlock: {cidr: 0.0.0.0/0}}]}], egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}]":  everything,
		"podSelector: {matchLabels: {app: db}}, ingress: [{}], egress: [{}]":                                 nil,
		"ingress: [{from: [{podSelector: {}}]}], egress: [{to: [{namespaceSelector: {}}]}]":                  {"from db", "to db"},
		`ingress: [{from: [{namespaceSelector: {matchLabels: {trusted: "yes"}}}]}]`:                          {"from bank"},
		"ingress: [{from: [{namespaceSelector: {matchLabels: {nobody: here}}}]}]":                            nil,
		"ingress: [{from: [{ipBlock: {cidr: 8.0.0.0/8}}]}], egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]": {"exposed to world", "to api", "to allowed"},
		"egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}]":                               {"to world"},
		"egress: [{to: [{ipBlock: {cidr: 169.254.0.0/16}}]}]":                                                nil,
		`ingress: [{from: [{ipBlock: {cidr: "::/0"}}]}], egress: [{to: [{ipBlock: {cidr: "::/0"}}]}]`:        nil,
		"egress: [{ports: [{port: 22}]}, {ports: [{port: 5432}]}]":                                           {"to db", "to import"},
		"egress: [{ports: [{port: 443}]}]":                                                                   {"to api", "to world", "to allowed"},
		"egress: [{ports: [{port: 1, endPort: 100}]}, {ports: [{protocol: UDP}]}]":                           nil,
		"egress: [{ports: [{port: 5000, endPort: 6000}]}]":                                                   {"to db", "to import"},
	} {
		t.Run(fmt.Sprintf("%.60s", spec), func(t *testing.T) {
			var got []string
			policies := policiesWith(t, spec)
			for _, call := range calls {
				if allows(policies, call.direction, call.pod, call.other, call.port) {
					got = append(got, call.name)
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s: %s", spec, diff)
			}
		})
	}

	var got []string
	for _, call := range calls {
		call.pod.labels = labels.Merge(call.pod.labels, nil)
		delete(call.pod.labels, translate.IngressIsolatedLabel)
		if delete(call.pod.labels, translate.EgressIsolatedLabel); allows(policiesWith(t, ""), call.direction, call.pod, call.other, call.port) {
			got = append(got, call.name)
		}
	}
	if diff := cmp.Diff(everything, got); diff != "" {
		t.Errorf("without a policy: %s", diff)
	}
}

func TestATenantCannotMakeAPolicyLarge(t *testing.T) {
	for _, rule := range []string{"{}, ", "{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}, "} {
		for _, policy := range policiesWith(t, "egress: ["+strings.Repeat(rule, 500)+"]") {
			if size := policy.Size(); size > 64<<10 {
				t.Errorf("500 times %s gives a policy of %d bytes", rule, size)
			}
		}
	}
}
