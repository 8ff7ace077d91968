package translate

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// passedAnnotation lists the keys of the tenant's annotations on a copy.
const passedAnnotation = prefix + "annotations"

// Ingress returns the copy of an Ingress, or else a *Refusal. Only allowed annotations pass: many run code in
// the host's controller.
func (t Translator) Ingress(own *networkingv1.Ingress) (*networkingv1.Ingress, error) {
	spec := own.Spec.DeepCopy()
	var r Refusal
	checkHost := func(path *field.Path, host string) {
		if !slices.ContainsFunc(t.Ingresses.Domains, func(domain string) bool { return host == domain || strings.HasSuffix(host, "."+domain) }) {
			r.forbid(path, "%q is not within this cluster's domains: %s", host, strings.Join(t.Ingresses.Domains, ", "))
		}
	}
	r.forbidIf(spec.DefaultBackend != nil, specPath.Child("defaultBackend"))
	for i, rule := range spec.Rules {
		path := specPath.Child("rules").Index(i)
		checkHost(path.Child("host"), rule.Host)
		for j, route := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			if service := route.Backend.Service; service != nil {
				service.Name = reference(own.Namespace, service.Name)
			}
			r.forbidIf(route.Backend.Resource != nil, path.Child("http", "paths").Index(j).Child("backend", "resource"))
		}
	}
	for i := range spec.TLS {
		for j, host := range spec.TLS[i].Hosts {
			checkHost(specPath.Child("tls").Index(i).Child("hosts").Index(j), host)
		}
		if name := &spec.TLS[i].SecretName; *name != "" {
			*name = reference(own.Namespace, *name)
		}
	}
	if err := r.orNil(); err != nil {
		return nil, err
	}
	hosted := &networkingv1.Ingress{
		ObjectMeta: t.Meta("Ingress", own),
		Spec:       networkingv1.IngressSpec{IngressClassName: &t.Ingresses.ClassName, Rules: spec.Rules, TLS: spec.TLS},
	}
	for _, key := range t.Ingresses.AllowedAnnotations {
		if value, ok := own.Annotations[key]; ok && !strings.HasPrefix(key, prefix) {
			hosted.Annotations[key] = value
			hosted.Annotations[passedAnnotation] += key + " "
		}
	}
	return hosted, nil
}

// UpdateIngress gives a copy what is wanted, and leaves it the annotations that the host has added.
func UpdateIngress(hosted, wanted *networkingv1.Ingress) {
	for key := range strings.FieldsSeq(hosted.Annotations[passedAnnotation]) {
		delete(hosted.Annotations, key)
	}
	hosted.Spec = wanted.Spec
	UpdateMeta(hosted, wanted)
}
