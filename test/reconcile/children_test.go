//go:build linux

package reconcile

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/internal/render/workload"
)

// `apistack render` and the validation of patches go by the list of children.
func TestOperatorKeepsTheListedChildren(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.startStack(`replicas: 2, workloads: {mode: Host}, storage: {dedicated: {members: 3}}, expose: {hostname: NS.example.com, via: Ingress}`)
	stack := w.stack("demo")
	revision, err := workload.ReadRevision(find[*corev1.Secret](w, w.key(stack.Status.Revision)))
	w.check(err)
	children, err := workload.For(stack).Children(workload.Rollout{Revision: revision}, workload.SettingsOf(&stack.Spec))
	w.check(err)
	listed, kept := sets.New("NetworkPolicy "+w.namespace+"/demo-apiserver", "ConfigMap "+stack.Status.WorkloadNamespace+"/apistack-view"), sets.KeySet(w.owned())
	for _, child := range children {
		listed.Insert(*child.GetKind() + " " + ptr.Deref(child.GetNamespace(), "") + "/" + *child.GetName())
	}
	for name := range listed.SymmetricDifference(kept) {
		if !strings.HasPrefix(name, "Secret ") && !strings.HasPrefix(name, "EndpointSlice ") {
			t.Errorf("%s is listed: %t, and kept: %t", name, listed.Has(name), kept.Has(name))
		}
	}
}
