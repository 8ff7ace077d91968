package translate

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"apistack.dev/apistack/api/v1alpha1"
)

var translator = Translator{
	Namespace: "hosting", Domain: "cluster.local", NodeSelector: map[string]string{"pool": "tenants"},
	Ingresses: &v1alpha1.HostIngresses{ClassName: "edge", Domains: []string{"shop.example.com"}},
}

func parse[T any](t *testing.T, spec string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("metadata: {namespace: shop, name: web.1, labels: {app: web}, annotations: {note: hi}}\nspec: "+spec), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func copyOfPod(t *testing.T, spec string) (*corev1.Pod, error) {
	t.Helper()
	return translator.Pod(parse[corev1.Pod](t, spec), Surroundings{Nameserver: "10.96.0.53", HasNode: func(name string) bool { return name == "ours" }})
}

// A change to these names would orphan every volume.
func TestNamesLast(t *testing.T) {
	if got := Name("shop", "data-db-0"); got != "data-db-0-shop-5c4435f9cfc1e69f5e28" {
		t.Errorf("got %s", got)
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 252)
	names := []string{TokensName("a", "b"), CertificatesName("a", "b"), PolicyName("a", "b"), ViewName}
	for _, pair := range [][2]string{
		{"a", "b"}, {"a", "b-tokens"}, {"a-b", "c"}, {"b", "c-a"}, {"a", "b.c"}, {"a", "bc"}, {"1", "2"}, {"1", "3"},
		{"a", long + "x"}, {"a", long + "y"}, {"a", "../../Other"}, {"a", ""},
	} {
		names = append(names, Name(pair[0], pair[1]))
	}
	for i, name := range names {
		if problems := validation.IsDNS1035Label(name); len(problems) > 0 || slices.Index(names, name) != i {
			t.Errorf("%s is taken or invalid: %q", name, problems)
		}
	}
}

func TestNoNameOfTheTenantsReachesTheHost(t *testing.T) {
	hosted, err := copyOfPod(t, `
  serviceAccountName: chosen
  serviceAccount: chosen
  priorityClassName: chosen
  schedulerName: chosen
  subdomain: chosen
  tolerations: [{key: chosen}]
  imagePullSecrets: [{name: chosen}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {chosen: x}}, matchLabelKeys: [chosen]}]}}
  topologySpreadConstraints: [{labelSelector: {matchExpressions: [{key: chosen, operator: Exists}]}}]
  initContainers: [{name: a, envFrom: [{secretRef: {name: chosen}}, {configMapRef: {name: chosen}}]}]
  containers: [{name: b, env: [{name: A, valueFrom: {secretKeyRef: {name: chosen}}}, {name: B, valueFrom: {configMapKeyRef: {name: chosen}}}]}]
  volumes:
    - {name: a, secret: {secretName: chosen}}
    - {name: b, configMap: {name: chosen}}
    - {name: c, persistentVolumeClaim: {claimName: chosen}}
    - {name: d, projected: {sources: [{secret: {name: chosen}}, {configMap: {name: chosen}}, {serviceAccountToken: {audience: chosen, path: token}}]}}
    - {name: e, projected: {sources: [{clusterTrustBundle: {name: chosen, path: a}}, {podCertificate: {signerName: chosen, keyPath: b}}]}}
  readinessGates: [{conditionType: chosen}]
  ephemeralContainers: [{name: c, envFrom: [{secretRef: {name: chosen}}]}]`)
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(hosted)
	if err != nil {
		t.Fatal(err)
	}
	for _, leak := range []string{`"chosen"`, `"app"`, `"note"`, `"serviceAccountToken"`, `"clusterTrustBundle"`, `"podCertificate"`} {
		if strings.Contains(string(text), leak) {
			t.Errorf("the copy holds %s: %s", leak, text)
		}
	}
	if got := strings.Count(string(text), Name("shop", "chosen")); got != 12 {
		t.Errorf("the copy has %d translated references, want 12: %s", got, text)
	}
}

func TestRefusals(t *testing.T) {
	pod := func(spec string) error { _, err := copyOfPod(t, spec); return err }
	claim := func(spec string) error {
		_, err := translator.Claim(parse[corev1.PersistentVolumeClaim](t, spec))
		return err
	}
	ingress := func(spec string) error {
		_, err := translator.Ingress(parse[networkingv1.Ingress](t, spec))
		return err
	}
	for _, tc := range []struct {
		copyOf      func(string) error
		spec, field string
	}{
		{pod, "{nodeName: ours}", ""},
		{pod, "{nodeName: theirs}", "spec.nodeName"},
		{pod, "{nodeSelector: {kubernetes.io/hostname: theirs}}", "spec.nodeSelector"},
		{pod, "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [theirs]}]}]}}}}", "spec.affinity"},
		{pod, "{runtimeClassName: unconfined}", "spec.runtimeClassName"},
		{pod, "{resourceClaims: [{name: a, resourceClaimName: theirs}]}", "spec.resourceClaims"},
		{pod, "{volumes: [{name: a, hostPath: {path: /}}]}", "spec.volumes[0].hostPath"},
		{pod, "{volumes: [{name: a, nfs: {server: theirs, path: /}}]}", "spec.volumes[0]"},
		{pod, "{volumes: [{name: a, csi: {driver: secrets}}]}", "spec.volumes[0]"},
		{pod, "{volumes: [{name: a, projected: {sources: [{}]}}]}", "spec.volumes[0].projected.sources[0]"},
		{pod, "{containers: [{name: a, livenessProbe: {httpGet: {host: 10.0.0.1, port: 80}}}]}", "spec.containers[0]"},
		{pod, "{containers: [{name: a, lifecycle: {preStop: {httpGet: {host: 10.0.0.1, port: 80}}}}]}", "spec.containers[0]"},
		{claim, "{storageClassName: fast}", ""},
		{claim, "{volumeName: theirs}", "spec.volumeName"},
		{claim, "{selector: {}}", "spec.selector"},
		{claim, `{storageClassName: ""}`, "spec.storageClassName"},
		{claim, "{dataSourceRef: {kind: VolumeSnapshot, name: theirs}}", "spec.dataSource"},
		{ingress, `{rules: [{host: shop.example.com}, {host: "*.shop.example.com"}]}`, ""},
		{ingress, "{rules: [{host: workshop.example.com}]}", "spec.rules[0].host"},
		{ingress, "{rules: [{}]}", "spec.rules[0].host"},
		{ingress, "{tls: [{hosts: [bank.example.com]}]}", "spec.tls[0].hosts[0]"},
		{ingress, "{defaultBackend: {service: {name: web}}}", "spec.defaultBackend"},
	} {
		if err := tc.copyOf(tc.spec); (err == nil) != (tc.field == "") || err != nil && !strings.HasPrefix(err.Error(), tc.field) {
			t.Errorf("%s: got %v, want a refusal of %q", tc.spec, err, tc.field)
		}
	}
}

func TestTheOwnersPlacementWins(t *testing.T) {
	hosted, _ := copyOfPod(t, "{nodeName: ours, nodeSelector: {pool: system, disk: ssd}}")
	if diff := cmp.Diff(map[string]string{"pool": "tenants", "disk": "ssd"}, hosted.Spec.NodeSelector); diff != "" || hosted.Spec.NodeName != "" {
		t.Errorf("the copy is on %q, with the selector %s", hosted.Spec.NodeName, diff)
	}
}

func TestServiceSelectsOnlyItsOwnNamespace(t *testing.T) {
	service, _ := translator.Service(parse[corev1.Service](t, "{selector: {app: web}}"), View{})
	for namespace, want := range map[string]bool{"shop": true, "bank": false} {
		pod := parse[corev1.Pod](t, "{}")
		pod.Namespace, pod.Labels[namespaceLabel] = namespace, "shop"
		hosted, _ := translator.Pod(pod, Surroundings{})
		if got := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(hosted.Labels)); got != want {
			t.Errorf("it selects a pod in %s: %t", namespace, got)
		}
	}
}

func TestThePodsOwnVariablesWin(t *testing.T) {
	service := parse[corev1.Service](t, "{clusterIP: 10.96.0.7, ports: [{port: 80}]}")
	service.Name = "db"
	hosted, _ := translator.Pod(parse[corev1.Pod](t, "{containers: [{name: a, env: [{name: DB_PORT, value: mine}]}]}"),
		Surroundings{Services: []*corev1.Service{service}, Imported: map[string]sets.Set[string]{"a": sets.New("DB_SERVICE_PORT")}})
	got := map[string][]string{}
	for _, variable := range hosted.Spec.Containers[0].Env {
		got[variable.Name] = append(got[variable.Name], variable.Value)
	}
	for name, want := range map[string][]string{
		"DB_PORT": {"mine"}, "DB_SERVICE_PORT": nil, "DB_SERVICE_HOST": {"10.96.0.7"}, "KUBERNETES_SERVICE_HOST": {"kubernetes.default.svc.cluster.local"},
	} {
		if !slices.Equal(got[name], want) {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}

func TestTheHostFillsNoSecret(t *testing.T) {
	own := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}}, Type: corev1.SecretTypeServiceAccountToken}
	if hosted := translator.Secret(own); hosted.Type != corev1.SecretTypeOpaque || hosted.Annotations[corev1.ServiceAccountNameKey] != "" {
		t.Errorf("the copy has type %s and annotations %v", hosted.Type, hosted.Annotations)
	}
}

func TestAnImageChangesOnlyWhenTheTenantChangesIt(t *testing.T) {
	for image, want := range map[string]string{"web:1": "mirror/web:1", "web:2": "web:2"} {
		hosted, _ := copyOfPod(t, `{containers: [{name: a, image: "web:1"}]}`)
		hosted.Spec.Containers[0].Image = "mirror/web:1"
		wanted, _ := copyOfPod(t, `{containers: [{name: a, image: "`+image+`"}]}`)
		if UpdatePod(hosted, wanted); hosted.Spec.Containers[0].Image != want {
			t.Errorf("for %s the copy runs %s, want %s", image, hosted.Spec.Containers[0].Image, want)
		}
	}
}

func TestDefaultResolverIsTheSyncerWithoutTheClustersDomains(t *testing.T) {
	hosted, _ := translator.Pod(parse[corev1.Pod](t, "{dnsPolicy: Default, dnsConfig: {searches: [example.com]}}"), Surroundings{Nameserver: "10.0.0.53"})
	want := &corev1.PodDNSConfig{Nameservers: []string{"10.0.0.53"}, Searches: []string{"example.com"}}
	if diff := cmp.Diff(want, hosted.Spec.DNSConfig); diff != "" || hosted.Spec.DNSPolicy != corev1.DNSNone {
		t.Errorf("the policy is %s, and the settings differ: %s", hosted.Spec.DNSPolicy, diff)
	}
}
