package translate

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/internal/internet"
)

// The syncer may not write NetworkPolicies, since with one it could open its namespace. It puts a Policy in a ConfigMap,
// and the operator makes policies of as much of that as the stack's own allow.
const (
	PolicyKind = "NetworkPolicy"
	PolicyKey  = "policy.json"
	// PolicyVersionAnnotation is on the ConfigMap, and on the policies that were made from it.
	PolicyVersionAnnotation = prefix + "policy-version"
	// CutShortAnnotation is on a policy that had no room for all of its rules.
	CutShortAnnotation = prefix + "cut-short"

	// largestPolicy bounds what a tenant can have the operator hold for each.
	largestPolicy = 64 << 10
)

// A Policy is a NetworkPolicy of the tenant's, in the host's terms.
type Policy struct {
	Pods metav1.LabelSelector `json:"pods"`
	// Rules has an entry, which may be empty, for each direction in which the pods are isolated.
	Rules map[networkingv1.PolicyType][]Rule `json:"rules"`
}

// A Rule allows traffic with some peers, at Ports, or without those at all ports.
type Rule struct {
	// Anyone is all peers, and AnyPod all that are pods.
	Anyone bool `json:"anyone,omitempty"`
	AnyPod bool `json:"anyPod,omitempty"`
	// API is the stack's API server, whatever the Ports.
	API    bool                             `json:"api,omitempty"`
	Pods   []metav1.LabelSelector           `json:"pods,omitempty"`
	Ranges []netip.Prefix                   `json:"ranges,omitempty"`
	Ports  []networkingv1.NetworkPolicyPort `json:"ports,omitempty"`
}

// PolicyName is that of the ConfigMap for a NetworkPolicy.
func PolicyName(namespace, name string) string { return Name(namespace, name+"/-policy") }

// EnforcedName is that of the last policy that the operator makes of a ConfigMap for one direction.
func EnforcedName(configMap string, direction networkingv1.PolicyType) string {
	return configMap + "-" + strings.ToLower(string(direction))
}

// PolicyMarks are the annotations of a ConfigMap that the policies which are made of it have too.
func PolicyMarks(wish *corev1.ConfigMap) map[string]string {
	return map[string]string{originalAnnotation: wish.Annotations[originalAnnotation], PolicyVersionAnnotation: wish.Annotations[PolicyVersionAnnotation]}
}

// PolicyVersion changes with a NetworkPolicy's spec.
func PolicyVersion(own *networkingv1.NetworkPolicy) string {
	return fmt.Sprintf("%s/%d", own.UID, own.Generation)
}

// NetworkPolicy returns the ConfigMap for a policy, given the tenant's namespaces and the address of its API server.
// A *Refusal says that it is too large.
func (t Translator) NetworkPolicy(own *networkingv1.NetworkPolicy, namespaces []corev1.Namespace, api netip.Addr) (*corev1.ConfigMap, error) {
	policy := Policy{Pods: *selectorIn([]string{own.Namespace}, &own.Spec.PodSelector), Rules: map[networkingv1.PolicyType][]Rule{}}
	for _, direction := range own.Spec.PolicyTypes {
		policy.Rules[direction] = nil
	}
	var r Refusal
	if own.Spec.Size() > largestPolicy/4 {
		r.forbid(specPath, "is too large for the host; split it into several policies")
		return nil, &r
	}
	add := func(direction networkingv1.PolicyType, peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) {
		if rules, isolated := policy.Rules[direction]; isolated {
			rule := ruleOf(own.Namespace, peers, namespaces, api)
			rule.Ports = ports
			rule.API = direction == networkingv1.PolicyTypeEgress && reachesAPI(rule, api)
			policy.Rules[direction] = append(rules, rule)
		}
	}
	for _, rule := range own.Spec.Ingress {
		add(networkingv1.PolicyTypeIngress, rule.From, rule.Ports)
	}
	for _, rule := range own.Spec.Egress {
		add(networkingv1.PolicyTypeEgress, rule.To, rule.Ports)
	}
	encoded, err := json.Marshal(policy)
	if len(encoded) > largestPolicy {
		r.forbid(specPath, "selects too many namespaces and ranges for the host; split it into several policies")
		return nil, &r
	}
	wish := &corev1.ConfigMap{ObjectMeta: t.Meta(PolicyKind, own), Data: map[string]string{PolicyKey: string(encoded)}}
	wish.Name, wish.Annotations[PolicyVersionAnnotation] = PolicyName(own.Namespace, own.Name), PolicyVersion(own)
	showToOperator(wish)
	return wish, err
}

func ruleOf(namespace string, peers []networkingv1.NetworkPolicyPeer, namespaces []corev1.Namespace, api netip.Addr) Rule {
	rule := Rule{Anyone: len(peers) == 0}
	for _, peer := range peers {
		if peer.IPBlock != nil {
			ranges := rangesOf(peer.IPBlock)
			// Pods have the family of their API server.
			whole := len(ranges) == 1 && ranges[0].Bits() == 0 && ranges[0].Addr().Is6() == api.Is6()
			rule.Ranges, rule.AnyPod = append(rule.Ranges, ranges...), rule.AnyPod || whole
			continue
		}
		pods := ptr.Deref(peer.PodSelector, metav1.LabelSelector{})
		switch selector, err := metav1.LabelSelectorAsSelector(peer.NamespaceSelector); {
		case peer.NamespaceSelector == nil:
			rule.Pods = append(rule.Pods, *selectorIn([]string{namespace}, &pods))
		case err != nil:
		case selector.Empty():
			rule.Pods = append(rule.Pods, *selectorIn(nil, &pods))
		default:
			var names []string
			for i := range namespaces {
				if selector.Matches(labels.Set(namespaces[i].Labels)) {
					names = append(names, namespaces[i].Name)
				}
			}
			if slices.Sort(names); len(names) > 0 {
				rule.Pods = append(rule.Pods, *selectorIn(names, &pods))
			}
		}
	}
	return rule
}

// rangesOf does without except, which on EKS is a denial that beats every other rule. It is empty for a block that
// cannot be read.
func rangesOf(block *networkingv1.IPBlock) []netip.Prefix {
	ranges, err := internet.ParseRanges(append([]string{block.CIDR}, block.Except...))
	if err != nil {
		return nil
	}
	return internet.Subtract(ranges[0], ranges[1:])
}

// reachesAPI takes either port that charts open for it: that of its Service, or the usual one of its servers.
func reachesAPI(rule Rule, api netip.Addr) bool {
	opens := func(port networkingv1.NetworkPolicyPort) bool {
		if tcp := ptr.Deref(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP; !tcp || port.Port == nil {
			return tcp
		}
		first, last := port.Port.IntVal, ptr.Deref(port.EndPort, port.Port.IntVal)
		return port.Port.StrVal == "https" || first <= 443 && 443 <= last || first <= 6443 && 6443 <= last
	}
	return (rule.Anyone || rule.AnyPod || slices.ContainsFunc(rule.Ranges, func(r netip.Prefix) bool { return r.Contains(api) })) &&
		(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, opens))
}
