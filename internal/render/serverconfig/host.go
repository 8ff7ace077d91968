package serverconfig

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/core"
	corevalidation "k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
)

// Host is the part of spec.workloads.host that the syncer is started with.
type Host struct {
	NodeSelector map[string]string       `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration     `json:"tolerations,omitempty"`
	Ingresses    *v1alpha1.HostIngresses `json:"ingresses,omitempty"`
}

// longExponent would keep the parser of quantities busy for minutes.
var longExponent = regexp.MustCompile(`[eE].?[0-9]{3}`)

// HostQuota returns the quota of a stack's pods, and the faults of the entries that it has left out.
func HostQuota(spec v1alpha1.HostWorkloads) (corev1.ResourceList, field.ErrorList) {
	quota := corev1.ResourceList{
		corev1.ResourcePods: resource.MustParse("100"), corev1.ResourceServices: resource.MustParse("50"), corev1.ResourcePersistentVolumeClaims: resource.MustParse("20"),
		corev1.ResourceServicesNodePorts: resource.MustParse("0"), corev1.ResourceServicesLoadBalancers: resource.MustParse("0"),
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(spec.Quota)) {
		path, text := workloadsPath.Child("host", "quota").Key(name), new(spec.Quota[name]).String()
		faults := field.ErrorList{field.Invalid(path, fmt.Sprintf("%.40s", text), "must be a quantity such as 20, 500m or 2Gi")}
		if len(text) <= 32 && !longExponent.MatchString(text) {
			if amount, err := resource.ParseQuantity(text); err == nil {
				faults = append(corevalidation.ValidateResourceQuotaResourceName(core.ResourceName(name), path),
					corevalidation.ValidateResourceQuantityValue(core.ResourceName(name), amount, path)...)
				if len(faults) == 0 {
					quota[corev1.ResourceName(name)] = amount
				}
			}
		}
		errs = append(errs, faults...)
	}
	// All else that the syncer creates takes room in the host's etcd too.
	for name, share := range map[corev1.ResourceName]int64{
		"count/pods": 3 * quota.Pods().Value(), corev1.ResourceSecrets: 4 * quota.Pods().Value(), "count/poddisruptionbudgets.policy": quota.Pods().Value(),
		corev1.ResourceConfigMaps:               2 * quota.Pods().Value(),
		"count/endpointslices.discovery.k8s.io": 4 * new(quota[corev1.ResourceServices]).Value(),
		"count/ingresses.networking.k8s.io":     new(quota[corev1.ResourceServices]).Value(),
	} {
		if _, given := quota[name]; !given {
			quota[name] = resource.MustParse(strconv.FormatInt(max(share, 1), 10)) // The host puts a ConfigMap in every namespace.
		}
	}
	// The operator's view is not the tenant's to crowd out.
	for _, name := range []corev1.ResourceName{corev1.ResourceConfigMaps, "count/configmaps"} {
		if amount, limited := quota[name]; limited {
			quota[name] = resource.MustParse(strconv.FormatInt(min(amount.Value(), math.MaxInt32)+1, 10))
		}
	}
	return quota, errs
}

// ServiceTypes are those besides ClusterIP that a stack's quota has room for.
func ServiceTypes(spec v1alpha1.HostWorkloads) (kinds []corev1.ServiceType) {
	quota, _ := HostQuota(spec) // Preflight has refused its faults.
	if !new(quota[corev1.ResourceServicesNodePorts]).IsZero() {
		kinds = append(kinds, corev1.ServiceTypeNodePort)
	}
	if !new(quota[corev1.ResourceServicesLoadBalancers]).IsZero() {
		kinds = append(kinds, corev1.ServiceTypeLoadBalancer)
	}
	return kinds
}

func (p *plan) onHost() bool { return p.spec.Workloads.Mode == v1alpha1.WorkloadsHost }

func (p *plan) hostSpec() v1alpha1.HostWorkloads {
	return ptr.Deref(p.spec.Workloads.Host, v1alpha1.HostWorkloads{})
}

func (v *validator) checkHost() error {
	const who = "mode Host"
	spec, path := v.hostSpec(), workloadsPath.Child("host")
	v.needs = append(v.needs,
		need{who, resourcesOf(corev1.SchemeGroupVersion, "pods", "nodes", "secrets", "serviceaccounts", "persistentvolumeclaims", "events")},
		need{who, resourcesOf(eventsv1.SchemeGroupVersion, "events")})
	if ingresses, path := spec.Ingresses, path.Child("ingresses"); ingresses != nil {
		v.needs = append(v.needs, need{path.String(), resourcesOf(networkingv1.SchemeGroupVersion, "ingresses")})
		v.checkName(path.Child("className"), ingresses.ClassName, apivalidation.NameIsDNSSubdomain)
		v.checkName(path.Child("controllerNamespace"), ingresses.ControllerNamespace, apivalidation.ValidateNamespaceName)
		for i, domain := range ingresses.Domains {
			v.checkName(path.Child("domains").Index(i), domain, apivalidation.NameIsDNSSubdomain)
		}
		for i, key := range ingresses.AllowedAnnotations {
			v.reject(apivalidation.ValidateAnnotations(map[string]string{key: ""}, path.Child("allowedAnnotations").Index(i)))
			if domain, _, _ := strings.Cut(key, "/"); strings.HasSuffix("."+domain, ".apistack.dev") {
				v.fault(path.Child("allowedAnnotations").Index(i), "%q is apistack's own", key)
			}
		}
	}
	v.checkHostServices(HostServices(spec), path.Child("services"))

	if v.scratch.IPv6 && len(v.serviceCIDRs) > 0 && v.serviceCIDRs[0].Addr().Is4() {
		v.warn(networkPath.Child("serviceCIDRs").Index(0), "%s is IPv4 and the management cluster is IPv6, so Services get no endpoints unless its pods have IPv4 too", v.serviceCIDRs[0])
	}

	quota, errs := HostQuota(spec)
	v.reject(errs)
	if slices.Equal(ServiceTypes(spec), []corev1.ServiceType{corev1.ServiceTypeLoadBalancer}) {
		v.warn(path.Child("quota").Key(string(corev1.ResourceServicesLoadBalancers)),
			"each port of a load balancer counts against %s too, which is 0, unless its Service has allocateLoadBalancerNodePorts: false", corev1.ResourceServicesNodePorts)
	}
	// A limit stands in for a missing request.
	defaults := ptr.Deref(spec.DefaultResources, v1alpha1.Resources{}).Requirements()
	for _, name := range slices.Sorted(maps.Keys(quota)) {
		limited, isLimit := strings.CutPrefix(string(name), "limits.")
		amount := corev1.ResourceName(strings.TrimPrefix(limited, "requests."))
		_, hasLimit := defaults.Limits[amount]
		_, hasRequest := defaults.Requests[amount]
		if (amount == corev1.ResourceCPU || amount == corev1.ResourceMemory) && !hasLimit && (isLimit || !hasRequest) {
			v.warn(path.Child("quota").Key(string(name)), "the host will refuse each pod that does not state this, unless %s does", path.Child("defaultResources"))
		}
	}
	return v.checkPlacement(path, "defaultResources", spec.DefaultResources, spec.NodeSelector, spec.Tolerations)
}

// host is nil unless pods run on the management cluster.
func (p *plan) host() *Host {
	if !p.onHost() {
		return nil
	}
	spec := p.hostSpec()
	return &Host{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Ingresses: spec.Ingresses}
}
