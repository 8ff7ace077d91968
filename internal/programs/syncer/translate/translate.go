// Package translate turns a tenant's objects into their copies on the host, and what the host says of those back into
// the tenant's terms. It is pure.
//
// A copy is built from a list of what may pass, and every name and label in it is made here. So nothing that a tenant
// writes can refer to an object that is not a copy of its own, or mean anything to the host's controllers.
package translate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"apistack.dev/apistack/api/v1alpha1"
)

// The marks on a copy.
const (
	// KindLabel holds the kind of the tenant's object.
	KindLabel = prefix + "kind"
	// The stack's NetworkPolicies select pods by these. A pod is exposed by a node port or a load balancer, exported by
	// services.toHost, and isolated by a policy of the tenant's.
	ExposedLabel         = prefix + "exposed"
	ExportedLabel        = prefix + "exported"
	IngressIsolatedLabel = prefix + "ingress-isolated"
	EgressIsolatedLabel  = prefix + "egress-isolated"
	// OverdueLabel is the operator's. It takes a pod out of all disruption budgets.
	OverdueLabel = "apistack.dev/drain-overdue"

	prefix              = "tenant.apistack.dev/"
	namespaceLabel      = prefix + "namespace"
	originalAnnotation  = prefix + "original"
	originUIDAnnotation = prefix + "uid"
)

// The digest in a name has 80 bits, and the whole fits a Service's 63 characters.
const digestBytes, maxReadable = 10, 42

var unfit = regexp.MustCompile(`^[^a-z]+|[^a-z0-9-]`)

// A Translator makes the copies of one stack.
type Translator struct {
	// Namespace is the host's, and Domain the stack's.
	Namespace string `json:"namespace"`
	Domain    string `json:"domain"`
	// NodeSelector and Tolerations say where pods may run. Ingresses is nil unless those are copied.
	NodeSelector map[string]string       `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration     `json:"tolerations,omitempty"`
	Ingresses    *v1alpha1.HostIngresses `json:"ingresses,omitempty"`
	// Image is apistack's, if the tenant's pods can pull it.
	Image      string            `json:"image,omitempty"`
	PullPolicy corev1.PullPolicy `json:"pullPolicy,omitempty"`
}

// Name is that of the copy of an object.
func Name(namespace, name string) string {
	readable := cmp.Or(unfit.ReplaceAllString(name+"-"+namespace, ""), "x")
	return readable[:min(len(readable), maxReadable)] + "-" + digest(namespace+"/"+name)
}

// reference is Name for what one object says of another. That can be any text, and must not give the names below.
func reference(namespace, name string) string {
	if strings.Contains(name, "/") {
		name += "/"
	}
	return Name(namespace, name)
}

// TokensName is that of the Secret with a pod's service-account tokens. No object has a slash in its name.
func TokensName(namespace, pod string) string { return Name(namespace, pod+"/-tokens") }

// CertificatesName is that of the Secret with a pod's trust bundles and certificates.
func CertificatesName(namespace, pod string) string { return Name(namespace, pod+"/-certificates") }

// DomainOf finds the cluster's domain among a pod's search domains. It is empty elsewhere.
func DomainOf(searches []string) string {
	for _, search := range searches {
		if domain, ok := strings.CutPrefix(search, "svc."); ok {
			return strings.TrimSuffix(domain, ".")
		}
	}
	return ""
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digestBytes])
}

func labelKey(key string) string { return prefix + "label-" + digest(key) }

// labelsIn translates labels, and adds their namespace.
func labelsIn(namespace string, own map[string]string) map[string]string {
	translated := map[string]string{namespaceLabel: namespace}
	for key, value := range own {
		translated[labelKey(key)] = value
	}
	return translated
}

// PodsIn selects the copies of the pods in one of the tenant's namespaces, or in all.
func PodsIn(namespace string) labels.Set {
	if namespace == metav1.NamespaceAll {
		return labels.Set{KindLabel: "Pod"}
	}
	return labels.Set{KindLabel: "Pod", namespaceLabel: namespace}
}

// Meta is that of the copy of an object of a kind.
func (t Translator) Meta(kind string, own metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   t.Namespace,
		Name:        Name(own.GetNamespace(), own.GetName()),
		Labels:      map[string]string{KindLabel: kind, namespaceLabel: own.GetNamespace()},
		Annotations: map[string]string{originalAnnotation: own.GetNamespace() + "/" + own.GetName(), originUIDAnnotation: string(own.GetUID())},
	}
}

// showToOperator gives an object the label without which the operator does not watch it.
func showToOperator(hosted metav1.Object) {
	hosted.GetLabels()["app.kubernetes.io/managed-by"] = "apistack"
}

// Original names the tenant's object that a copy was made from. Its name is empty for what is no copy.
func Original(hosted metav1.Object) (key types.NamespacedName, uid types.UID) {
	key.Namespace, key.Name, _ = strings.Cut(hosted.GetAnnotations()[originalAnnotation], "/")
	return key, types.UID(hosted.GetAnnotations()[originUIDAnnotation])
}

// UpdateMeta gives a copy the labels and annotations that are wanted, and leaves those that the host has added.
func UpdateMeta(hosted, wanted metav1.Object) {
	merge := func(have, want map[string]string) map[string]string {
		maps.DeleteFunc(have, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
		return labels.Merge(have, want)
	}
	hosted.SetLabels(merge(hosted.GetLabels(), wanted.GetLabels()))
	hosted.SetAnnotations(merge(hosted.GetAnnotations(), wanted.GetAnnotations()))
}

// Renamer puts the tenant's names in the place of the host's, in a message about an object.
func (t Translator) Renamer(own metav1.Object) *strings.Replacer {
	namespace, names := own.GetNamespace(), []string{own.GetName()}
	pairs := []string{t.Namespace, namespace}
	if pod, ok := own.(*corev1.Pod); ok {
		names = slices.Concat(names, Secrets(pod), ConfigMaps(pod), claims(pod))
		pairs = append(pairs, TokensName(namespace, pod.Name), "service-account tokens", CertificatesName(namespace, pod.Name), "certificates")
		for _, gate := range pod.Spec.ReadinessGates {
			pairs = append(pairs, string(gateType(gate.ConditionType)), string(gate.ConditionType))
		}
	}
	for _, name := range names {
		pairs = append(pairs, Name(namespace, name), name)
	}
	return strings.NewReplacer(pairs...)
}

// Refused is the reason of the events and conditions that tell why an object has no copy.
const Refused = "RefusedByHost"

// A Refusal is why an object cannot have a copy. Its text names the field.
type Refusal struct{ field.ErrorList }

func (r *Refusal) Error() string { return r.ToAggregate().Error() }

func (r *Refusal) forbid(path *field.Path, format string, args ...any) {
	r.ErrorList = append(r.ErrorList, field.Forbidden(path, fmt.Sprintf(format, args...)))
}

func (r *Refusal) forbidIf(set bool, path *field.Path) {
	if set {
		r.forbid(path, "is not available on a shared host")
	}
}

func (r *Refusal) orNil() error {
	if len(r.ErrorList) == 0 {
		return nil
	}
	return r
}

var specPath = field.NewPath("spec")
