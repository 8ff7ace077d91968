package serverconfig

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// HostServices are those of a spec, which may have none.
func HostServices(spec v1alpha1.HostWorkloads) v1alpha1.HostServices {
	return ptr.Deref(spec.Services, v1alpha1.HostServices{})
}

// TenantService reads NAMESPACE/NAME.
func TenantService(text string) (key types.NamespacedName) {
	key.Namespace, key.Name, _ = strings.Cut(text, "/")
	return key
}

func (v *validator) checkHostServices(spec v1alpha1.HostServices, path *field.Path) {
	inside := func(path *field.Path, text string) {
		switch key := TenantService(text); {
		case !strings.Contains(text, "/"):
			v.fault(path, "%q is a Service in the stack, so write it as NAMESPACE/NAME", text)
		case key == translate.API || key == translate.MetricsService:
			v.fault(path, "%s is the stack's own", text)
		default:
			v.checkName(path, key.Namespace, apivalidation.ValidateNamespaceName)
			v.checkName(path, key.Name, apivalidation.NameIsDNSLabel)
		}
	}
	outside := func(path *field.Path, text string) {
		if strings.Contains(text, "/") {
			v.fault(path, "%q is a Service in the stack's own namespace, so write only its name", text)
		} else {
			v.checkName(path, text, apivalidation.NameIsDNSLabel)
		}
	}
	taken := sets.New[string]()
	check := func(path *field.Path, mappings []v1alpha1.ServiceMapping, name, as func(*field.Path, string)) {
		for i, mapping := range mappings {
			name(path.Index(i).Child("name"), mapping.Name)
			if as(path.Index(i).Child("as"), mapping.As); taken.Has(mapping.As) {
				v.fault(path.Index(i).Child("as"), "%q is given twice", mapping.As)
			}
			taken.Insert(mapping.As)
		}
	}
	check(path.Child("fromHost"), spec.FromHost, outside, inside)
	check(path.Child("toHost"), spec.ToHost, inside, outside)
}
