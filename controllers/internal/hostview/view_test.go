package hostview

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

func read[T any](t *testing.T, into *T, text string) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
		t.Fatal(err)
	}
}

func TestAViewHasWhatTheStackMayUseAndNothingOfOthers(t *testing.T) {
	var h host
	terms := Terms{RuntimeClasses: []string{"gvisor", "missing"}}
	read(t, &terms.Spec, `{nodeSelector: {pool: tenants}, tolerations: [{key: private-pool, operator: Exists}], podSecurity: privileged,
  quota: {private-gold.storageclass.storage.k8s.io/persistentvolumeclaims: 0}}`)
	read(t, &h.nodes.Items, `
- metadata: {name: plain, labels: {pool: tenants, topology.kubernetes.io/zone: a, customer: private}, annotations: {note: private}}
  spec: {providerID: private, podCIDRs: [private], taints: [{key: private-pool, effect: NoSchedule}, {key: private-wish, effect: PreferNoSchedule}]}
  status:
    images: [{names: [private]}]
    volumesInUse: [private]
    nodeInfo: {machineID: private, kubeletVersion: v1.37.0}
    addresses: [{type: ExternalIP, address: private}]
    conditions: [{type: Ready, status: "True", message: private}, {type: private, status: "True"}]
- metadata: {name: cordoned, labels: {pool: tenants}}
  spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}
- metadata: {name: private-tainted, labels: {pool: tenants}}
  spec: {taints: [{key: gpu, effect: NoSchedule}]}
- metadata: {name: private-system, labels: {pool: system}}`)
	read(t, &h.storage.Items, `[{metadata: {name: fast, annotations: {note: private}}, parameters: {secret: private}, mountOptions: [private]}, {metadata: {name: private-gold}}]`)
	read(t, &h.runtimes.Items, `[{metadata: {name: gvisor}, handler: runsc, scheduling: {nodeSelector: {private: x}}}, {metadata: {name: private}, handler: runc}]`)

	encoded, err := viewOf(&h, terms).Encode()
	if err != nil {
		t.Fatal(err)
	}
	view, err := translate.DecodeView(&corev1.ConfigMap{BinaryData: map[string][]byte{translate.ViewKey: encoded}})
	if text, _ := json.Marshal(view); err != nil || strings.Contains(string(text), "private") {
		t.Fatalf("got %v and %s", err, text)
	}
	got := []string{
		view.Node("plain").Labels[corev1.LabelTopologyZone], view.Node("plain").Status.NodeInfo.KubeletVersion, view.Node("cordoned").Spec.Taints[0].Key,
		view.StorageClasses[0].Name, view.RuntimeClasses[0].Handler, string(view.PodSecurity),
	}
	// The installation does not permit the level that the spec asks for.
	if diff := cmp.Diff([]string{"a", "v1.37.0", corev1.TaintNodeUnschedulable, "fast", "runsc", "baseline"}, got); diff != "" {
		t.Error(diff)
	}
}
