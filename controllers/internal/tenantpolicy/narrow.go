package tenantpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
)

type (
	peer = networkingv1.NetworkPolicyPeer
	port = networkingv1.NetworkPolicyPort
)

// mostEntries bounds the rules, peers and ports of a policy. The public ranges alone are about 200.
const mostEntries = 1500

// An allowance is a rule of either direction. Without peers it is for anyone, and without ports for all.
type allowance struct {
	peers []peer
	ports []port
}

// narrow returns a policy that allows the pods which a tenant has isolated what both the tenant and one of the stack's
// own policies allow. It is nil if that one does not concern them. Nothing about wish is trusted.
func narrow(ceiling *networkingv1.NetworkPolicy, wish translate.Policy) (_ *networkingv1.NetworkPolicySpec, cutShort bool) {
	pods := ceiling.Spec.PodSelector.DeepCopy()
	pods.MatchExpressions = slices.DeleteFunc(pods.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		return e.Key == translate.IngressIsolatedLabel || e.Key == translate.EgressIsolatedLabel
	})
	if len(pods.MatchExpressions) == len(ceiling.Spec.PodSelector.MatchExpressions) || len(ceiling.Spec.PolicyTypes) != 1 {
		return nil, false // It holds for isolated pods too.
	}
	direction := ceiling.Spec.PolicyTypes[0]
	rules, isolated := wish.Rules[direction]
	if !isolated {
		return nil, false
	}
	// The stack's own have only expressions.
	pods.MatchLabels, pods.MatchExpressions = wish.Pods.MatchLabels, append(pods.MatchExpressions, wish.Pods.MatchExpressions...)
	spec := &networkingv1.NetworkPolicySpec{PodSelector: *pods, PolicyTypes: ceiling.Spec.PolicyTypes}
	var allowed []allowance
	for _, most := range ceiling.Spec.Ingress {
		allowed = append(allowed, allowance{most.From, most.Ports})
	}
	for _, most := range ceiling.Spec.Egress {
		allowed = append(allowed, allowance{most.To, most.Ports})
	}
	room := mostEntries
	for _, rule := range mergeAnyone(rules) {
		for _, most := range allowed {
			both, ok := intersect(most, rule, ceiling.Namespace)
			if !ok {
				continue
			}
			if room -= 1 + len(both.peers) + len(both.ports); room < 0 {
				return spec, true
			} else if direction == networkingv1.PolicyTypeIngress {
				spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{From: both.peers, Ports: both.ports})
			} else {
				spec.Egress = append(spec.Egress, networkingv1.NetworkPolicyEgressRule{To: both.peers, Ports: both.ports})
			}
		}
	}
	return spec, false
}

// mergeAnyone makes one of the rules that are for anyone, since each would repeat all the public ranges.
func mergeAnyone(rules []translate.Rule) (merged []translate.Rule) {
	var anyone *translate.Rule
	for _, rule := range rules {
		switch {
		case !rule.Anyone:
			merged = append(merged, rule)
		case anyone == nil:
			anyone = &rule
		case len(anyone.Ports) == 0 || len(rule.Ports) == 0:
			anyone.Ports, anyone.API = nil, anyone.API || rule.API
		default:
			anyone.Ports, anyone.API = slices.Concat(anyone.Ports, rule.Ports), anyone.API || rule.API
		}
	}
	if anyone != nil {
		merged = slices.Insert(merged, 0, *anyone)
	}
	return merged
}

// intersect says whether anything is left, since an empty list would allow all.
func intersect(most allowance, rule translate.Rule, namespace string) (both allowance, ok bool) {
	if len(most.peers) == 1 && ptr.Deref(most.peers[0].PodSelector, metav1.LabelSelector{}).MatchLabels[workload.ComponentLabel] == string(workload.APIServer) && rule.API {
		return most, true
	}
	if both.ports = commonPorts(most.ports, rule.Ports); len(both.ports) == 0 && len(most.ports)+len(rule.Ports) > 0 {
		return both, false
	}
	if rule.Anyone {
		both.peers = most.peers
		return both, true
	}
	if rule.AnyPod && len(most.peers) == 0 {
		both.peers = []peer{{NamespaceSelector: &metav1.LabelSelector{}}}
	} else if rule.AnyPod {
		both.peers = slices.DeleteFunc(slices.Clone(most.peers), func(p peer) bool { return p.IPBlock != nil })
	}
	if len(most.peers) == 0 || slices.ContainsFunc(most.peers, func(p peer) bool { return isNamespace(p, namespace) }) {
		for _, pods := range rule.Pods {
			both.peers = append(both.peers, peer{PodSelector: &pods})
		}
	}
	for _, wished := range rule.Ranges {
		if len(both.peers) > mostEntries {
			break
		}
		if len(most.peers) == 0 {
			both.peers = append(both.peers, peer{IPBlock: &networkingv1.IPBlock{CIDR: wished.Masked().String()}})
		}
		for _, p := range most.peers {
			allowed, err := netip.ParsePrefix(ptr.Deref(p.IPBlock, networkingv1.IPBlock{}).CIDR)
			if err == nil && len(p.IPBlock.Except) == 0 && allowed.Overlaps(wished) {
				smaller := slices.MaxFunc([]netip.Prefix{allowed, wished}, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() })
				both.peers = append(both.peers, peer{IPBlock: &networkingv1.IPBlock{CIDR: smaller.Masked().String()}})
			}
		}
	}
	return both, len(both.peers) > 0
}

func isNamespace(p peer, name string) bool {
	return p.PodSelector == nil && p.NamespaceSelector != nil && p.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] == name
}

// commonPorts takes a port's name to match only itself.
func commonPorts(a, b []port) (common []port) {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b)
	}
	for _, x := range a {
		for _, y := range b {
			switch {
			case ptr.Deref(x.Protocol, corev1.ProtocolTCP) != ptr.Deref(y.Protocol, corev1.ProtocolTCP):
			case x.Port == nil:
				common = append(common, y)
			case y.Port == nil || x.Port.Type == intstr.String && *x.Port == *y.Port:
				common = append(common, x)
			case x.Port.Type == intstr.Int && y.Port.Type == intstr.Int:
				first, last := max(x.Port.IntVal, y.Port.IntVal), min(*cmp.Or(x.EndPort, &x.Port.IntVal), *cmp.Or(y.EndPort, &y.Port.IntVal))
				if first == last {
					common = append(common, port{Protocol: x.Protocol, Port: new(intstr.FromInt32(first))})
				} else if first < last {
					common = append(common, port{Protocol: x.Protocol, Port: new(intstr.FromInt32(first)), EndPort: &last})
				}
			}
		}
	}
	return common
}
