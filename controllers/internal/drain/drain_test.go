package drain

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/test/harness"
)

func TestBudgetsHoldForTheGraceAndAgainAfterTheDrain(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := client.New(harness.Up(t, harness.Manifest("{storage: {ephemeral: {}}, admission: {disable: [ServiceAccount]}}")).Config, client.Options{})
	must(err)
	clock := clocktesting.NewFakePassiveClock(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	nodes := map[string]*corev1.Node{}
	for name, taint := range map[string]corev1.Taint{
		"cordoned": {Key: corev1.TaintNodeUnschedulable, TimeAdded: new(metav1.NewTime(clock.Now().Add(-4 * time.Minute)))},
		"scaled":   {Key: "ToBeDeletedByClusterAutoscaler"},
		"tainted":  {Key: "gpu"},
	} {
		taint.Effect = corev1.TaintEffectNoSchedule
		nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{taint}}}
		must(c.Create(t.Context(), nodes[name]))
		for pod, labels := range map[string]map[string]string{name: translate.PodsIn("shop"), name + "-platform": nil} {
			must(c.Create(t.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pod, Labels: labels},
				Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "c", Image: "i"}}},
			}))
		}
	}

	r := &Reconciler{Client: c, Live: c, Clock: clock, Grace: 10 * time.Minute}
	want := func(overdue string, next time.Duration) {
		t.Helper()
		var pods corev1.PodList
		var names []string
		result, err := r.Reconcile(t.Context(), ctrl.Request{})
		must(err)
		must(c.List(t.Context(), &pods, client.HasLabels{translate.OverdueLabel}))
		for _, pod := range pods.Items {
			names = append(names, pod.Name)
		}
		if got := strings.Join(names, " "); got != overdue || result.RequeueAfter != next {
			t.Errorf("at %s, %q are overdue and it looks again in %s; want %q and %s", clock.Now(), got, result.RequeueAfter, overdue, next)
		}
	}
	want("", 6*time.Minute)
	clock.SetTime(clock.Now().Add(6 * time.Minute))
	want("cordoned", recheck)
	clock.SetTime(clock.Now().Add(4 * time.Minute))
	want("cordoned scaled", recheck)
	for _, node := range nodes {
		must(c.Patch(t.Context(), node, client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"taints": null}}`))))
	}
	want("", 0)
}
