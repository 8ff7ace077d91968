package workload

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	networkingv1ac "k8s.io/client-go/applyconfigurations/networking/v1"
	"sigs.k8s.io/yaml"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/internet"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd/dataid"
	"apistack.dev/apistack/internal/programs/syncer"
	"apistack.dev/apistack/internal/programs/transfer"
	"apistack.dev/apistack/internal/render/serverconfig"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func named(name string) Stack {
	return For(&v1alpha1.ApiServerStack{ObjectMeta: metav1.ObjectMeta{Namespace: "tenants", Name: name, UID: "1234"}})
}

func newRevision(t *testing.T, edit func(*Image, *v1alpha1.Pod, *serverconfig.Result)) *Revision {
	t.Helper()
	image := Image{Name: "apistack:1"}
	pod := v1alpha1.Pod{NodeSelector: map[string]string{"pool": "control"}, Tolerations: []corev1.Toleration{{Key: "control", Operator: corev1.TolerationOpExists}}}
	result := serverconfig.Result{Explanation: "how it works", Config: &serverconfig.Config{
		Established:           serverconfig.Established{Version: "1.37", Storage: serverconfig.StoragePersistent},
		APIServerArgs:         []string{"--cors-allowed-origins=^$(HOME)$"},
		ControllerManagerArgs: []string{"--v=0"},
		Files:                 map[string][]byte{"tokens.csv": []byte("secret"), "revision.json": []byte("a file like any other")},
	}}
	edit(&image, &pod, &result)
	revision, err := named("demo").NewRevision(image, &v1alpha1.ApiServerStackSpec{Pod: pod}, result)
	if err != nil {
		t.Fatal(err)
	}
	return revision
}

func asItIs(*Image, *v1alpha1.Pod, *serverconfig.Result) {}

// A change to this file restarts the pods of every stack when the operator is upgraded.
func TestChildren(t *testing.T) {
	s, revision := named("demo"), newRevision(t, asItIs)
	own, shared := s.OwnBackend("5678"), Backend{Range: "abcd", Endpoints: []string{"https://shared:2379"}, Quota: 1 << 20}
	file := File{URL: "volume://backups/one.backup", Claim: "backups", EncryptionKey: v1alpha1.SecretKeyRef{Name: "backup", Key: "passphrase"}}
	rollout := Rollout{Revision: revision, Trial: true, Backend: own, Stamp: "stamp", Serial: 3, Tokens: pki.DefaultPolicy().Tokens}
	stored, err := s.RevisionSecret(revision)
	if err != nil {
		t.Fatal(err)
	}
	nodes, host, limits := rollout, rollout, v1alpha1.HostWorkloads{DefaultResources: &v1alpha1.Resources{Limits: v1alpha1.ResourceAmounts{CPU: new(resource.MustParse("1"))}}}
	nodes.Revision = newRevision(t, func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) {
		r.Config.Nodes = &serverconfig.Nodes{SchedulerArgs: []string{"--v=1"}}
	})
	host.Revision = newRevision(t, func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) { r.Config.Host = &serverconfig.Host{} })
	var got strings.Builder
	children := []runtime.ApplyConfiguration{
		stored, s.Claim(0, resource.MustParse("4Gi"), nil), s.EtcdService(), s.EtcdSize(3), s.MemberService(0),
		s.MemberStatefulSet(0, EtcdSettings{Image: revision.Image, Pod: revision.Pod, Quota: 2 << 30}),
		s.APIServerService(own, v1alpha1.ExposedService{}), s.APIServerDeployment(rollout), s.DisruptionBudget(APIServer), s.ControllersDeployment(rollout),
		s.Job(s.Owner, "one", revision.Image, revision.Pod).Backup(shared, file, transfer.Backup{Keep: 7, Data: dataid.Mark{ID: "data", Revision: 5}}),
		s.ControllersDeployment(nodes), s.SyncerDeployment(host), s.SyncerService(), s.HostNamespace(limits), s.HostQuota(limits), s.HostLimits(limits),
		s.NetworkPolicy(Perimeter{Operator: "apistack-system"}), s.Ingress(v1alpha1.Expose{Via: v1alpha1.ViaIngress, Hostname: "demo.example.com"}),
		s.WakeSlice(10000, discoveryv1.AddressTypeIPv4, []discoveryv1.EndpointSlice{{AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{
			{Addresses: []string{"10.0.0.1"}, TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: "apistack-system", Name: "gateway", UID: "1"}},
		}}}),
		s.SyncerRole(limits), s.SyncerRoleBinding(),
	}
	for _, policy := range s.HostPolicies(limits, []string{"10.1.0.0/16"}, nil) {
		children = append(children, policy)
	}
	for _, child := range children {
		if policy, ok := child.(*networkingv1ac.NetworkPolicyApplyConfiguration); ok && len(policy.Spec.Egress) > 1 {
			// The package internet has its own test of the public ranges.
			outside := &policy.Spec.Egress[len(policy.Spec.Egress)-1]
			outside.To = slices.Delete(outside.To, 1, len(internet.Ranges()))
		}
		text, err := yaml.Marshal(child)
		if err != nil {
			t.Fatal(err)
		}
		got.WriteString("---\n" + string(text))
	}

	const golden = "testdata/children.yaml"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("%s differs; run the test with -update if that is meant (-want +got):\n%s", golden, diff)
	}
}

func TestTenantsPodsGetTheImageOnlyIfTheyCanPullIt(t *testing.T) {
	for want, edit := range map[string]func(*Revision){
		"apistack:1": func(*Revision) {},
		"mirror/apistack:1": func(r *Revision) {
			r.Patches = []v1alpha1.Patch{{Patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: demo-syncer}, spec: {template: {spec: {containers: [{name: syncer, image: 'mirror/apistack:1'}]}}}}"}}
		},
		"": func(r *Revision) { r.Image.PullSecrets = []string{"registry"} },
	} {
		revision := newRevision(t, func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) { r.Config.Host = &serverconfig.Host{} })
		edit(revision)
		var settings syncer.Settings
		err := yaml.Unmarshal([]byte(named("demo").SyncerDeployment(Rollout{Revision: revision}).Spec.Template.Spec.Containers[0].Args[0]), &settings)
		if err != nil || settings.Image != want {
			t.Errorf("got %q and %v, want %q", settings.Image, err, want)
		}
	}
}

func TestAnyNameGivesValidDistinctChildren(t *testing.T) {
	long := strings.Repeat("a", 252)
	taken := map[string]string{}
	for _, name := range []string{
		"a", "a-etcd", "a-apiserver", "a-etcd-pki", "a-config", "a.b", "a-b", "1", "s1", "1.2",
		long[:45], long[:46], long[:63], long[:64], long + "x", long + "y", long[:35] + "." + long[:20],
	} {
		s := named(name)
		problems := validation.IsDNS1123Label(s.MemberName(4) + "-1234567890") // The label of a StatefulSet's pods.
		for _, err := range metavalidation.ValidateLabels(s.Selector(Etcd), nil) {
			problems = append(problems, err.Error())
		}
		children := []string{"Secret " + s.KeysSecretName(), "Secret " + s.KubeconfigSecretName(), "claim " + s.ClaimName(0), "label " + s.Labels()["app.kubernetes.io/instance"]}
		problems = append(problems, validation.IsDNS1123Subdomain(s.KubeconfigSecretName())...)
		for _, c := range []Component{APIServer, Controllers, Etcd, Syncer} {
			problems = append(problems, validation.IsDNS1035Label(s.Name(c))...)
			children = append(children, "Service "+s.Name(c), "Secret "+s.PKISecretName(c))
		}
		if len(problems) > 0 {
			t.Errorf("%s: %q", name, problems)
		}
		for _, child := range children {
			if other, ok := taken[child]; ok {
				t.Errorf("%s and %s both have %s", name, other, child)
			}
			taken[child] = name
		}
	}
}

func TestRevisionIsNamedByWhatRuns(t *testing.T) {
	base := newRevision(t, asItIs).Name
	for what, tc := range map[string]struct {
		edit    func(*Image, *v1alpha1.Pod, *serverconfig.Result)
		renamed bool
	}{
		"image":       {func(i *Image, _ *v1alpha1.Pod, _ *serverconfig.Result) { i.Name = "apistack:2" }, true},
		"placement":   {func(_ *Image, p *v1alpha1.Pod, _ *serverconfig.Result) { p.PriorityClassName = "high" }, true},
		"file":        {func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) { r.Config.Files["tokens.csv"] = nil }, true},
		"explanation": {func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) { r.Explanation = "in other words" }, false},
		"key policy":  {func(_ *Image, _ *v1alpha1.Pod, r *serverconfig.Result) { r.Policy = new(pki.DefaultPolicy()) }, false},
	} {
		if renamed := newRevision(t, tc.edit).Name != base; renamed != tc.renamed {
			t.Errorf("another %s gives another revision: %t", what, renamed)
		}
	}
}

func TestRevisionReadsBack(t *testing.T) {
	revision := newRevision(t, asItIs)
	stored, err := named("demo").RevisionSecret(revision)
	if err != nil {
		t.Fatal(err)
	}
	read, err := ReadRevision(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: *stored.Name}, Data: stored.Data})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(revision, read); diff != "" {
		t.Error(diff)
	}
}

func TestBudgetCountsMembers(t *testing.T) {
	for given, want := range map[string]int{"1": 4, "0": 5, "40%": 3, "9": 0} {
		budget := named("demo").DisruptionBudget(Etcd)
		budget.Spec.WithMaxUnavailable(intstr.Parse(given))
		if got := ForMembers(budget, 5).Spec; got.MaxUnavailable != nil || got.MinAvailable.IntValue() != want {
			t.Errorf("of 5 members, a maxUnavailable of %s gave %v and a minAvailable of %v", given, got.MaxUnavailable, got.MinAvailable)
		}
	}
}

func TestIngressHasNoPathOnOpenShift(t *testing.T) {
	s := For(&v1alpha1.ApiServerStack{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}).On(Platform{OpenShift: true})
	got := s.Ingress(v1alpha1.Expose{Via: v1alpha1.ViaIngress, Hostname: "demo.example.com"}).Spec.Rules[0].HTTP.Paths[0]
	if got.Path != nil || *got.PathType != networkingv1.PathTypeImplementationSpecific {
		t.Errorf("got a path of type %s", *got.PathType)
	}
}
