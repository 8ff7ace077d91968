package translate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// API is the Service that leads to the API server.
var API = types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}

// MetricsService leads the API server to the syncer's metrics API.
var MetricsService = types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "apistack-metrics"}

// IsAPI says whether a Service is API.
func IsAPI(service metav1.Object) bool {
	return service.GetNamespace() == API.Namespace && service.GetName() == API.Name
}

// HasCopy says whether the host serves a Service by a copy.
func HasCopy(own *corev1.Service) bool {
	return own.Spec.Type != corev1.ServiceTypeExternalName && !IsAPI(own) && !IsStandIn(own)
}

// Service returns the copy of a Service, which is nil unless it HasCopy. A *Refusal tells what the copy goes without.
// No address of the tenant's choice passes: it could be one that another's clients still call.
func (t Translator) Service(own *corev1.Service, host View) (*corev1.Service, error) {
	if !HasCopy(own) {
		return nil, nil
	}
	spec := own.Spec.DeepCopy()
	hosted := &corev1.Service{ObjectMeta: t.Meta("Service", own), Spec: corev1.ServiceSpec{
		Type: spec.Type, Ports: spec.Ports, PublishNotReadyAddresses: spec.PublishNotReadyAddresses,
		SessionAffinity: spec.SessionAffinity, SessionAffinityConfig: spec.SessionAffinityConfig,
		InternalTrafficPolicy: spec.InternalTrafficPolicy, TrafficDistribution: spec.TrafficDistribution,
		ExternalTrafficPolicy: spec.ExternalTrafficPolicy, HealthCheckNodePort: spec.HealthCheckNodePort,
		AllocateLoadBalancerNodePorts: spec.AllocateLoadBalancerNodePorts, LoadBalancerSourceRanges: spec.LoadBalancerSourceRanges,
	}}
	if spec.ClusterIP == corev1.ClusterIPNone {
		hosted.Spec.ClusterIP = corev1.ClusterIPNone
	}
	if len(spec.Selector) > 0 {
		hosted.Spec.Selector = labelsIn(own.Namespace, spec.Selector)
	}
	var r Refusal
	r.forbidIf(len(spec.ExternalIPs) > 0, specPath.Child("externalIPs"))
	r.forbidIf(spec.LoadBalancerIP != "", specPath.Child("loadBalancerIP"))
	r.forbidIf(spec.LoadBalancerClass != nil, specPath.Child("loadBalancerClass"))
	if quota := quotaOf(spec.Type); quota != "" && !host.Exposes(spec.Type) {
		r.forbid(specPath.Child("type"), "this cluster's quota on the host has no %s, so the %s is reached only from its pods", quota, spec.Type)
	}
	if Exposed(own, host) {
		showToOperator(hosted) // It lets the stack's pods call the node ports.
	} else {
		MakeInternal(hosted)
	}
	return hosted, r.orNil()
}

func quotaOf(kind corev1.ServiceType) corev1.ResourceName {
	return map[corev1.ServiceType]corev1.ResourceName{
		corev1.ServiceTypeNodePort: corev1.ResourceServicesNodePorts, corev1.ServiceTypeLoadBalancer: corev1.ResourceServicesLoadBalancers,
	}[kind]
}

// Exposed says whether a Service's copy is to be reached from outside the host. One that asks for a certain class of load
// balancer is not, since the default may be a public one.
func Exposed(own *corev1.Service, host View) bool {
	return host.Exposes(own.Spec.Type) && own.Spec.LoadBalancerClass == nil
}

// MakeInternal takes node ports and load balancers from a copy.
func MakeInternal(hosted *corev1.Service) {
	spec := &hosted.Spec
	spec.Type, spec.ExternalTrafficPolicy, spec.HealthCheckNodePort = corev1.ServiceTypeClusterIP, "", 0
	spec.AllocateLoadBalancerNodePorts, spec.LoadBalancerSourceRanges = nil, nil
	for i := range spec.Ports {
		spec.Ports[i].NodePort = 0
	}
}

// UpdateService gives a copy what is wanted, and leaves it what the host has assigned.
func UpdateService(hosted, wanted *corev1.Service) {
	assigned, spec := hosted.Spec, &hosted.Spec
	*spec = *wanted.Spec.DeepCopy()
	spec.ClusterIP, spec.ClusterIPs, spec.IPFamilies, spec.IPFamilyPolicy = assigned.ClusterIP, assigned.ClusterIPs, assigned.IPFamilies, assigned.IPFamilyPolicy
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		spec.LoadBalancerClass = assigned.LoadBalancerClass
		if spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
			spec.HealthCheckNodePort = cmp.Or(assigned.HealthCheckNodePort, spec.HealthCheckNodePort) // It cannot change.
		}
	}
	UpdateMeta(hosted, wanted)
}

// NodePorts are those of a copy, in the order of the Service's ports.
func NodePorts(own, hosted *corev1.Service) (ports []int32) {
	for _, port := range own.Spec.Ports {
		var assigned int32
		if i := slices.IndexFunc(hosted.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }); i >= 0 {
			assigned = hosted.Spec.Ports[i].NodePort
		}
		ports = append(ports, assigned)
	}
	return ports
}

// NoPod is said of an endpoint that does not pass.
const NoPod = "is no pod of this cluster; use an ExternalName Service for a public address, and ask the cluster's owner for a Service of the host's"

// EndpointSlice returns the copy of a slice of a Service without a selector. It has only the endpoints that are the
// stack's own pods, and a *Refusal names the others.
func (t Translator) EndpointSlice(own *discoveryv1.EndpointSlice, isPod func(address string) bool) (*discoveryv1.EndpointSlice, error) {
	hosted := &discoveryv1.EndpointSlice{ObjectMeta: t.Meta("EndpointSlice", own), AddressType: own.AddressType, Ports: own.Ports}
	hosted.Labels[discoveryv1.LabelServiceName] = Name(own.Namespace, own.Labels[discoveryv1.LabelServiceName])
	hosted.Labels[discoveryv1.LabelManagedBy] = "syncer.apistack.dev"
	var r Refusal
	for i, endpoint := range own.Endpoints {
		// Only the first address counts.
		if addresses := endpoint.Addresses; len(addresses) > 0 && isPod(addresses[0]) {
			hosted.Endpoints = append(hosted.Endpoints, discoveryv1.Endpoint{Addresses: addresses[:1], Conditions: endpoint.Conditions})
		} else {
			r.forbid(field.NewPath("endpoints").Index(i), "%v %s", addresses, NoPod)
		}
	}
	return hosted, r.orNil()
}
