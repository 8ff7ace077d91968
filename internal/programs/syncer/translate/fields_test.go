package translate

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// The syncer decodes only the fields that its types have, so a new one can come only with a newer library. Some structs
// pass whole. This fails until someone has decided whether the field may reach the host, and has listed it.
func TestEveryFieldHasBeenJudged(t *testing.T) {
	// No source of a volume passes unless volumes names it.
	passing := []string{"EmptyDir", "Image", "ConfigMap", "Secret", "DownwardAPI", "Projected", "PersistentVolumeClaim", "HostPath"}
	found := map[string]string{}
	var walk func(reflect.Type)
	walk = func(kind reflect.Type) {
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, kind.Kind()) {
			kind = kind.Elem()
		}
		name := strings.TrimPrefix(kind.PkgPath(), "k8s.io/api/") + "." + kind.Name()
		if _, seen := found[name]; seen || kind.Kind() != reflect.Struct || !strings.HasPrefix(kind.PkgPath(), "k8s.io/api/") {
			return
		}
		found[name] = name + ":"
		for field := range kind.Fields() {
			if kind != reflect.TypeFor[corev1.VolumeSource]() || slices.Contains(passing, field.Name) {
				found[name] += " " + field.Name
				walk(field.Type)
			}
		}
	}
	for _, kind := range []reflect.Type{
		reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.ServiceSpec](), reflect.TypeFor[corev1.PersistentVolumeClaimSpec](), reflect.TypeFor[discoveryv1.EndpointSlice](),
		reflect.TypeFor[networkingv1.IngressSpec](), reflect.TypeFor[networkingv1.NetworkPolicySpec](), reflect.TypeFor[policyv1.PodDisruptionBudgetSpec](),
	} {
		walk(kind)
	}
	judged, err := os.ReadFile("testdata/judged.txt")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.Split(strings.TrimSpace(string(judged)), "\n"), slices.Sorted(maps.Values(found))); diff != "" {
		t.Errorf("judge these, and then edit testdata/judged.txt by hand:\n%s", diff)
	}
}
