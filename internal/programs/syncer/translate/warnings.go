package translate

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/internal/internet"
)

// Warnings tell the author of an object what will have no effect, or keep it from the host.
type Warnings []string

func (w *Warnings) ignored(set bool, path *field.Path, why string) {
	if set {
		*w = append(*w, fmt.Sprintf("%s has no effect: %s", path, why))
	}
}

// WarningsOf returns the text of a *Refusal, whose paths are below a field that may be nil.
func WarningsOf(err error, below *field.Path) (w Warnings) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		for _, fault := range refusal.ErrorList {
			w = append(w, fmt.Sprintf("%s: %s", below.Child(fault.Field), fault.Detail))
		}
	}
	return w
}

// PodWarnings are those of a pod, or of a template at a path.
func (t Translator) PodWarnings(own *corev1.Pod, around Surroundings, template *field.Path) Warnings {
	hosted, err := t.Pod(own, around)
	w, spec, path := WarningsOf(err, template), &own.Spec, template.Child("spec")
	if evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil); err == nil {
		level := podsecurity.LevelVersion{Level: around.Host.PodSecurity, Version: podsecurity.LatestVersion()}
		if result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &hosted.ObjectMeta, &hosted.Spec)); !result.Allowed {
			w = append(w, fmt.Sprintf("%s: the host enforces the Pod Security level %s, which forbids %s", path, level.Level, result.ForbiddenDetail()))
		}
	}
	const scheduled = "the host schedules this cluster's pods"
	w.ignored(spec.PriorityClassName != "", path.Child("priorityClassName"), scheduled+", all at one priority")
	w.ignored(spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName, path.Child("schedulerName"), scheduled)
	w.ignored(spec.SchedulingGroup != nil, path.Child("schedulingGroup"), scheduled)
	w.ignored(len(spec.EvictionResponders) > 0, path.Child("evictionResponders"), "the host evicts this cluster's pods")
	w.ignored(slices.ContainsFunc(spec.Tolerations, isChosen), path.Child("tolerations"), scheduled+", with the tolerations that its owner has set")
	if spec.Subdomain != "" && t.Image == "" && !ptr.Deref(spec.SetHostnameAsFQDN, false) {
		w = append(w, path.Child("subdomain").String()+": `hostname -f` and /etc/hosts will have the name of the pod's copy on the host")
	}
	return w
}

// isChosen passes over the tolerations that admission gives every pod.
func isChosen(t corev1.Toleration) bool {
	return t.Key != corev1.TaintNodeNotReady && t.Key != corev1.TaintNodeUnreachable || ptr.Deref(t.TolerationSeconds, 0) != 300
}

// ServiceWarnings leave out whether the Service's address answers.
func (t Translator) ServiceWarnings(own *corev1.Service, host View) Warnings {
	_, err := t.Service(own, host)
	w := WarningsOf(err, nil)
	if !HasCopy(own) {
		return w
	}
	w.ignored(ptr.Deref(own.Spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack) != corev1.IPFamilyPolicySingleStack && own.Spec.ClusterIP != corev1.ClusterIPNone,
		specPath.Child("ipFamilyPolicy"), "the host gives a Service one address")
	if Exposed(own, host) && len(own.Spec.Selector) == 0 {
		w = append(w, "spec.selector: without one, the host's NetworkPolicy lets no call from outside reach the Service's pods")
	}
	if own.Spec.Type == corev1.ServiceTypeLoadBalancer {
		w.annotations(own.Annotations, nil, "the host's load balancers do not see it")
	}
	return w
}

// IngressWarnings are those of an Ingress, whether or not the host serves any.
func (t Translator) IngressWarnings(own *networkingv1.Ingress) Warnings {
	if t.Ingresses == nil {
		return Warnings{"the host does not serve this cluster's Ingresses; only a controller that runs in this cluster can"}
	}
	_, err := t.Ingress(own)
	w := WarningsOf(err, nil)
	w.ignored(ptr.Deref(own.Spec.IngressClassName, t.Ingresses.ClassName) != t.Ingresses.ClassName, specPath.Child("ingressClassName"),
		"the host serves each Ingress with the class "+t.Ingresses.ClassName)
	w.annotations(own.Annotations, t.Ingresses.AllowedAnnotations, "it is not among those that may reach the host")
	return w
}

// bookkeepers start the annotations with which deployment tools know their objects.
var bookkeepers = []string{"kubectl.kubernetes.io/", "meta.helm.sh/", "helm.sh/", "argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "config.k8s.io/", "apistack.dev/"}

func (w *Warnings) annotations(own map[string]string, passing []string, why string) {
	for _, key := range slices.Sorted(maps.Keys(own)) {
		bookkeeping := slices.ContainsFunc(bookkeepers, func(start string) bool { return strings.HasPrefix(key, start) })
		w.ignored(!bookkeeping && !slices.Contains(passing, key), field.NewPath("metadata", "annotations").Key(key), why)
	}
}

// PolicyWarnings also name the blocks of a NetworkPolicy that their author may take to hold pods.
func (t Translator) PolicyWarnings(own *networkingv1.NetworkPolicy) Warnings {
	_, err := t.NetworkPolicy(own, nil, netip.Addr{})
	w := WarningsOf(err, nil)
	check := func(path *field.Path, peers []networkingv1.NetworkPolicyPeer) {
		for i, peer := range peers {
			if peer.IPBlock == nil {
				continue
			}
			if block, err := netip.ParsePrefix(peer.IPBlock.CIDR); err != nil || !internet.Overlaps(block) {
				w = append(w, fmt.Sprintf("%s: matches none of this cluster's pods, and only those private addresses that the host allows anyway", path.Index(i).Child("ipBlock")))
			}
		}
	}
	for i, rule := range own.Spec.Ingress {
		check(specPath.Child("ingress").Index(i).Child("from"), rule.From)
	}
	for i, rule := range own.Spec.Egress {
		check(specPath.Child("egress").Index(i).Child("to"), rule.To)
	}
	return w
}

// ClaimWarnings are those of a claim, or of a template at a path.
func (t Translator) ClaimWarnings(own *corev1.PersistentVolumeClaim, template *field.Path) Warnings {
	_, err := t.Claim(own)
	w := WarningsOf(err, template)
	w.ignored(ptr.Deref(own.Spec.VolumeAttributesClassName, "") != "", template.Child("spec", "volumeAttributesClassName"), "the host's classes of attributes are not offered")
	return w
}
