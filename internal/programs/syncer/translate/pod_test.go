package translate

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	podsecurity "k8s.io/pod-security-admission/api"
)

func TestWhatTheInstallationPermits(t *testing.T) {
	around := Surroundings{HasNode: func(string) bool { return true }, Handler: "runsc", Host: View{
		PodSecurity: podsecurity.LevelPrivileged, Nodes: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "ours"}}},
		RuntimeClasses: []nodev1.RuntimeClass{{ObjectMeta: metav1.ObjectMeta{Name: "gvisor"}, Handler: "runsc"}, {ObjectMeta: metav1.ObjectMeta{Name: "mine"}, Handler: "runc"}},
	}}
	hosted, err := translator.Pod(parse[corev1.Pod](t, "{nodeName: ours, runtimeClassName: mine, volumes: [{name: a, hostPath: {path: /}}]}"), around)
	if err != nil || hosted.Spec.NodeName != "ours" || *hosted.Spec.RuntimeClassName != "gvisor" || hosted.Spec.Volumes[0].HostPath == nil {
		t.Errorf("got %v and %+v", err, hosted.Spec)
	}
	if hosted, _ = translator.Pod(parse[corev1.Pod](t, "{nodeName: left}"), around); hosted.Spec.NodeName != "" {
		t.Error("a pod bypasses the scheduler to reach a node that the stack may no longer use")
	}
	around.Handler = "kata"
	if _, err = translator.Pod(parse[corev1.Pod](t, "{runtimeClassName: gvisor}"), around); err == nil {
		t.Error("a class of the tenant's passes by its name alone")
	}
}

func TestHostsKeepsThePodWhatItIs(t *testing.T) {
	lending := translator
	lending.Image = "apistack"
	const hardened = `securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`
	for _, resources := range []string{
		"{}", "{requests: {cpu: 1m}}", "{requests: {cpu: 1m, memory: 1Mi}, limits: {cpu: 1m, memory: 1Mi}}",
		"{requests: {cpu: 1m, memory: 1Mi}, limits: {cpu: 2m, memory: 1Mi}}", "{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}",
	} {
		own := parse[corev1.Pod](t, "{hostname: db-0, subdomain: db, containers: [{name: a, "+hardened+", resources: "+resources+"}]}")
		hosted, _ := lending.Pod(own, Surroundings{})
		if got, want := qos.ComputePodQOS(hosted), qos.ComputePodQOS(own); got != want || len(hosted.Spec.InitContainers) != 1 {
			t.Errorf("%s: the copy is %s and the pod %s, with %d init containers", resources, got, want, len(hosted.Spec.InitContainers))
		}
		if limit, ok := hosted.Spec.InitContainers[0].Resources.Limits[corev1.ResourceMemory]; ok && limit.Value() < 64<<20 {
			t.Errorf("%s: the command gets only %s", resources, &limit)
		}
		if warnings := lending.PodWarnings(own, Surroundings{Host: View{PodSecurity: podsecurity.LevelRestricted}}, nil); len(warnings) > 0 {
			t.Errorf("%s: %q", resources, warnings)
		}
	}
}

func TestHosts(t *testing.T) {
	const others = "127.0.0.1\tlocalhost\n# Entries added by HostAliases.\n10.0.0.9\tdb-0.example.com\tdb-0\n"
	got := Hosts("10.0.0.1\tdb-0.db-shop-1.hosting.svc.host.local\tdb-0\n"+others, "db-0", "db-0.db.shop.svc.cluster.local")
	if diff := cmp.Diff("10.0.0.1\tdb-0.db.shop.svc.cluster.local\tdb-0\n"+others, got); diff != "" {
		t.Error(diff)
	}
}

func TestResizeLeavesTheHostsDefaults(t *testing.T) {
	hosted := parse[corev1.Pod](t, "{containers: [{name: a, resources: {requests: {cpu: 1, memory: 1Gi}}}, {name: injected, resources: {requests: {cpu: 3}}}]}")
	Resize(hosted, parse[corev1.Pod](t, "{containers: [{name: a, resources: {requests: {cpu: 2}}}]}"))
	first, second := hosted.Spec.Containers[0].Resources.Requests, hosted.Spec.Containers[1].Resources.Requests
	if got := first.Cpu().String() + " " + first.Memory().String() + " " + second.Cpu().String(); got != "2 1Gi 3" {
		t.Errorf("got %s", got)
	}
}

func TestStatusIsNoFurtherThanTheHost(t *testing.T) {
	own, hosted := parse[corev1.Pod](t, "{}"), parse[corev1.Pod](t, "{}")
	own.Generation, own.Status.ObservedGeneration, hosted.Generation, hosted.Status.ObservedGeneration = 2, 1, 5, 4
	own.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizeInProgress}, {Type: corev1.DisruptionTarget}}
	status := translator.PodStatus(own, hosted, Declined{})
	if status.ObservedGeneration != 1 || len(status.Conditions) != 1 || status.Conditions[0].Type != corev1.DisruptionTarget {
		t.Errorf("got %+v", status)
	}

	// A refusal that stands must not be written again and again.
	own.Status = translator.PodStatus(own, hosted, Declined{Resize: "no room"})
	_, pending := podutil.GetPodCondition(&own.Status, corev1.PodResizePending)
	pending.LastTransitionTime = metav1.Unix(1, 0)
	if diff := cmp.Diff(own.Status, translator.PodStatus(own, hosted, Declined{Resize: "no room"})); diff != "" || !strings.Contains(pending.Message, "no room") {
		t.Errorf("it says %q, and then %s", pending.Message, diff)
	}
}

func TestAPodCannotMountAnothersCredentials(t *testing.T) {
	hosted, _ := copyOfPod(t, "{volumes: [{name: a, secret: {secretName: db/-tokens}}, {name: b, secret: {secretName: db/-certificates}}, {name: c, configMap: {name: db/-policy}}]}")
	for _, name := range []string{TokensName("shop", "db"), CertificatesName("shop", "db"), PolicyName("shop", "db")} {
		if strings.Contains(hosted.String(), name) {
			t.Errorf("it mounts %s", name)
		}
	}
}
