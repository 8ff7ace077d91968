package workload

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	networkingv1ac "k8s.io/client-go/applyconfigurations/networking/v1"
	podsecurity "k8s.io/pod-security-admission/api"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/serverconfig"
)

// The NetworkPolicies of a workload namespace besides HostChildName, which isolates it. Each allows something to the pods
// that their tenant has not isolated, and is the most that a tenant's policy can allow to the others.
const (
	exposedPolicy  = HostChildName + "-exposed"
	exportedPolicy = HostChildName + "-exported"
	// NodePortsPolicy follows the nodes and the tenant's Services, and not the spec.
	NodePortsPolicy = HostChildName + "-node-ports"
	importsPolicy   = HostChildName + "-imports"
	ingressPolicy   = HostChildName + "-ingress"
	egressPolicy    = HostChildName + "-egress"
)

// NarrowablePolicies ends with the two that every stack has. The syncer takes what is made of those as a sign of the rest.
var NarrowablePolicies = []string{exposedPolicy, exportedPolicy, NodePortsPolicy, importsPolicy, ingressPolicy, egressPolicy}

type (
	ingressRule = networkingv1ac.NetworkPolicyIngressRuleApplyConfiguration
	egressRule  = networkingv1ac.NetworkPolicyEgressRuleApplyConfiguration
)

// HostPolicies let the stack's pods reach each other, their API server, their DNS, what the API server may, and the
// pods of imported Services. The one that isolates comes last, so that no allowed call fails meanwhile.
func (s Stack) HostPolicies(spec v1alpha1.HostWorkloads, allowedEgress []string, imported []*corev1.Service) (policies []Manifest) {
	add := func(name string, spec *networkingv1ac.NetworkPolicySpecApplyConfiguration) {
		policies = append(policies, hosted(s, networkingv1ac.NetworkPolicy(name, s.WorkloadNamespace())).WithSpec(spec))
	}
	own := namespacePeer(s.WorkloadNamespace())
	component := func(c Component) *networkingv1ac.NetworkPolicyPeerApplyConfiguration {
		return namespacePeer(s.namespace).WithPodSelector(s.labelSelector(c))
	}

	callers := networkingv1ac.NetworkPolicyIngressRule()
	// A pod in its node's network calls from the node's address, and no policy holds it anyway.
	if s.PodSecurity(spec) != podsecurity.LevelPrivileged {
		if callers.WithFrom(own); spec.Ingresses != nil {
			callers.WithFrom(namespacePeer(spec.Ingresses.ControllerNamespace))
		}
	}
	add(ingressPolicy, admitting(callers))
	add(egressPolicy, reaching(
		networkingv1ac.NetworkPolicyEgressRule().WithTo(own),
		networkingv1ac.NetworkPolicyEgressRule().WithTo(component(APIServer)).WithPorts(tcp(APIServerPort)),
		s.platform.outside(allowedEgress)))
	if len(serverconfig.ServiceTypes(spec)) > 0 {
		add(exposedPolicy, admitting(networkingv1ac.NetworkPolicyIngressRule(), translate.ExposedLabel))
	}
	if len(Exports(spec)) > 0 {
		add(exportedPolicy, admitting(networkingv1ac.NetworkPolicyIngressRule().WithFrom(namespacePeer(s.namespace)), translate.ExportedLabel))
	}
	if rules := importRules(imported); len(rules) > 0 {
		add(importsPolicy, reaching(rules...))
	}
	add(HostChildName, networkingv1ac.NetworkPolicySpec().
		WithPodSelector(metav1ac.LabelSelector()).
		WithPolicyTypes(networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress).
		WithIngress(networkingv1ac.NetworkPolicyIngressRule().WithFrom(component(Syncer))).
		WithEgress(networkingv1ac.NetworkPolicyEgressRule().WithTo(component(Syncer)).WithPorts(tcp(syncer.DNSPort), tcp(syncer.DNSPort).WithProtocol(corev1.ProtocolUDP))))
	return policies
}

// HostNodePorts lets the stack's pods call the node ports of its own Services. A call to another node leaves with the node's
// address, and not the pod's behind it. It is nil if there are none.
func (s Stack) HostNodePorts(nodes []netip.Prefix, copies []corev1.Service) *networkingv1ac.NetworkPolicyApplyConfiguration {
	rule := networkingv1ac.NetworkPolicyEgressRule()
	for _, cidr := range nodes {
		rule.WithTo(networkingv1ac.NetworkPolicyPeer().WithIPBlock(networkingv1ac.IPBlock().WithCIDR(cidr.String())))
	}
	var ports []corev1.ServicePort
	for i := range copies {
		ports = append(ports, copies[i].Spec.Ports...)
	}
	slices.SortFunc(ports, func(a, b corev1.ServicePort) int {
		return cmp.Or(cmp.Compare(a.NodePort, b.NodePort), cmp.Compare(a.Protocol, b.Protocol))
	})
	for _, port := range ports {
		if port.NodePort != 0 {
			rule.WithPorts(tcp(port.NodePort).WithProtocol(port.Protocol))
		}
	}
	if len(rule.To) == 0 || len(rule.Ports) == 0 {
		return nil
	}
	return hosted(s, networkingv1ac.NetworkPolicy(NodePortsPolicy, s.WorkloadNamespace())).WithSpec(reaching(rule))
}

// podsWithout selects those that lack one label, and have some others.
func podsWithout(isolated string, marks ...string) *metav1ac.LabelSelectorApplyConfiguration {
	selector := metav1ac.LabelSelector().WithMatchExpressions(metav1ac.LabelSelectorRequirement().WithKey(isolated).WithOperator(metav1.LabelSelectorOpDoesNotExist))
	for _, mark := range marks {
		selector.WithMatchExpressions(metav1ac.LabelSelectorRequirement().WithKey(mark).WithOperator(metav1.LabelSelectorOpExists))
	}
	return selector
}

func admitting(rule *ingressRule, marks ...string) *networkingv1ac.NetworkPolicySpecApplyConfiguration {
	return networkingv1ac.NetworkPolicySpec().WithPodSelector(podsWithout(translate.IngressIsolatedLabel, marks...)).WithPolicyTypes(networkingv1.PolicyTypeIngress).WithIngress(rule)
}

func reaching(rules ...*egressRule) *networkingv1ac.NetworkPolicySpecApplyConfiguration {
	return networkingv1ac.NetworkPolicySpec().WithPodSelector(podsWithout(translate.EgressIsolatedLabel)).WithPolicyTypes(networkingv1.PolicyTypeEgress).WithEgress(rules...)
}

// importRules open just the ports that the Services lead to, or all of one that is headless and lists none.
func importRules(imported []*corev1.Service) (rules []*egressRule) {
	for _, service := range imported {
		if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			continue
		}
		rule := networkingv1ac.NetworkPolicyEgressRule().WithTo(namespacePeer(service.Namespace).WithPodSelector(metav1ac.LabelSelector().WithMatchLabels(service.Spec.Selector)))
		for _, port := range service.Spec.Ports {
			rule.WithPorts(networkingv1ac.NetworkPolicyPort().WithProtocol(port.Protocol).WithPort(port.TargetPort))
		}
		rules = append(rules, rule)
	}
	return rules
}
