//go:build linux

package reconcile

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// reached has the reasons that the operator has given for Ready, in any test.
var reached sync.Map

// unreachedReasons are those of the manual that no test has seen.
func unreachedReasons() (err error) {
	for _, heading := range []string{"Reasons for `Reconciling`", "Reasons for `Stalled`"} {
		section, failure := manual("status.md", heading)
		err = errors.Join(err, failure)
		for _, cell := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(section, -1) {
			for reason := range strings.SplitSeq(strings.ReplaceAll(cell[1], "`", ""), ", ") {
				if _, ok := reached.Load(reason); !ok {
					err = errors.Join(err, fmt.Errorf("no test reaches the reason %s", reason))
				}
			}
		}
	}
	return err
}

// expect waits for the stack demo to have a reason, and checks its message.
func (w *world) expect(reason, text string) {
	w.t.Helper()
	if message := w.await("demo", reason); !strings.Contains(message, text) {
		w.t.Errorf("the message of %s is %q, want %q in it", reason, message, text)
	}
}

func (w *world) keys() *corev1.Secret { return find[*corev1.Secret](w, w.key("demo-keys")) }

func (w *world) editRecord(old, text string) {
	w.t.Helper()
	keys := w.keys()
	keys.Data["stack.json"] = bytes.ReplaceAll(keys.Data["stack.json"], []byte(old), []byte(text))
	w.check(w.admin.Update(w.t.Context(), keys))
}

// troubles each lead to some reasons and, where there is one, out again by the manual's remedy.
var troubles = map[string]func(*world){
	"a first start": func(w *world) {
		taken := &corev1.Secret{ObjectMeta: w.meta("demo-keys")}
		w.create(taken)
		w.apply("demo", `storage: {dedicated: {storageClassName: `+missingClass+`}}`)
		w.expect("NameTaken", "demo-keys")
		w.delete(taken)
		w.settle()
		w.advance(time.Minute)
		w.expect("NoStorageClass", missingClass)
		w.apply("demo", faulty(unpullable))
		w.expect("ImagePullFailed", "not found")
		w.apply("demo", faulty(hangs))
		w.settle()
		w.advance(rolloutTimeout + time.Minute)
		w.expect("TimedOut", "demo-apiserver")
		w.applied("Ready")
	},
	"what a spec names": func(w *world) {
		w.apply("demo", `restoreFrom: {backupName: missing}`)
		w.expect("WaitingForBackup", `"missing"`)
		w.deleteStack("demo")
		w.apply("demo", onDataStore)
		w.expect("WaitingForDataStore", "does not exist")
		w.startStack()
		w.apply("demo", `authentication: {tokenFile: {name: missing, key: tokens}}`)
		w.expect("WaitingForSecret", "missing")
		w.apply("demo", bootstrapped)
		w.expect("WaitingForConfigMap", `"base"`)
		w.apply("demo", `expose: {service: {type: NodePort}}`)
		w.expect("WaitingForAddress", "demo-apiserver")
		w.apply("demo", `expose: {hostname: NS.example.com, via: TLSRoute, tlsRoute: {parentRefs: [{name: outer}]}}`)
		w.expect("NoGatewayAPI", "TLSRoute")
		w.applied("Ready")
	},
	"the installation": func(w *world) {
		w.apply("first", ephemeral, `replicas: 0, expose: {hostname: NS.example.com}`)
		w.await("first", "Asleep")
		w.apply("demo", ephemeral, `expose: {hostname: NS.example.com}`)
		w.expect("HostnameTaken", w.namespace)
		w.deleteStack("first")
		w.await("demo", "Ready")
		w.apply("demo", ephemeral, `workloads: {mode: Host, host: {podSecurity: privileged}}`)
		w.expect("NotAllowed", "hostMode.allowPrivileged")
		w.apply("demo", ephemeral, `expose: {hostname: NS.example.com}`)
		w.await("demo", "Ready")
		w.options = options{tag: "1", confined: true}
		w.restart()
		w.expect("NoGateway", "spec.expose")
		w.apply("demo", ephemeral, sleepy)
		w.expect("NoGateway", "spec.sleep")
		w.apply("demo", ephemeral, `workloads: {mode: Host}`)
		w.expect("NotAllowed", "watchNamespaces")
	},
	"the management cluster": func(w *world) {
		w.answer = func(r *http.Request) int {
			return map[bool]int{true: http.StatusInternalServerError}[r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/")]
		}
		w.apply("demo", ephemeral)
		w.expect("Retrying", "demo-apiserver")
		w.advance(rolloutTimeout + time.Minute)
		w.expect("NoProgress", "demo-apiserver")
		w.answer = func(r *http.Request) int {
			return map[bool]int{true: http.StatusForbidden}[r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/")]
		}
		w.expect("ChildRefused", "demo-apiserver")
		w.answer = nil
		w.await("demo", "Ready")
	},
	"lost keys": func(w *world) {
		w.startStack(ephemeral)
		w.editRecord(`"format":1`, `"format":2`)
		w.expect("KeysLost", "later release")
		w.editRecord(`"format":2`, `"format":1`)
		keys := w.keys()
		w.delete(keys)
		w.expect("KeysLost", "is gone")
		w.create(&corev1.Secret{ObjectMeta: w.meta(keys.Name), Data: keys.Data})
		w.await("demo", "Ready")
	},
	"lost data": func(w *world) {
		w.startStack()
		claim := find[*corev1.PersistentVolumeClaim](w, w.key("data-demo-etcd-0"))
		w.delete(claim)
		w.delete(find[*corev1.Pod](w, w.key("demo-etcd-0-0")))
		w.expect("VolumeLost", claim.Name)
		w.create(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: claim.Name, Labels: claim.Labels}, Spec: claim.Spec})
		id := w.stack("demo").Status.Storage.DataID
		if w.expect("DataLost", id); w.stack("demo").Status.Replicas > 0 {
			w.t.Error("a server runs on the empty etcd")
		}
		w.annotate("demo", v1alpha1.AcceptDataLossAnnotation, id)
		w.await("demo", "Ready")
	},
	"a full etcd": func(w *world) {
		w.startStack(`storage: {dedicated: {size: 128Mi}}`)
		c, prefix := w.asServer(w.server("demo"))
		// The first refusal may be for pages that are about to be freed. Defragmenting frees them, and each write of
		// this size makes the member count anew.
		for i, refused := 0, 0; refused < 5; i++ {
			if _, err := c.Put(w.t.Context(), fmt.Sprint(prefix, "/filler/", i), strings.Repeat("x", 1<<20)); !errors.Is(err, rpctypes.ErrNoSpace) {
				w.check(err)
				refused = 0
			} else if refused++; refused == 1 {
				_, err = c.Defragment(w.t.Context(), c.Endpoints()[0])
				w.check(err)
			}
		}
		w.expect("StorageFull", "quota")
		// More room does not wait for a revision. Here, no StorageClass lets a claim grow.
		w.apply("demo", `storage: {dedicated: {size: 1Gi}}`, faulty(crashes))
		if w.await("demo", "RolledBack"); !bytes.Contains(w.keys().Data["stack.json"], []byte(`"spec":{"size":"1Gi"}`)) {
			w.t.Errorf("the record is %s", w.keys().Data["stack.json"])
		}
	},
	"a corrupt etcd": func(w *world) {
		w.startStack()
		keyring, err := pki.ParseKeyring(w.keys().Data["keyring.json"])
		w.check(err)
		identity, err := keyring.EtcdAdminTLS(w.clock.Now())
		w.check(err)
		identity.ServerName = "localhost"
		c, err := etcd.Dial([]string{"https://" + find[*corev1.Pod](w, w.key("demo-etcd-0-0")).Status.PodIP + ":2379"}, identity)
		w.check(err)
		defer func() { _ = c.Close() }()
		_, err = etcdserverpb.NewMaintenanceClient(c.ActiveConnection()).Alarm(w.t.Context(),
			&etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_CORRUPT})
		w.check(err)
		w.faults["etcd"] = func(*corev1.Pod) fault { return hangs }
		w.settle()
		w.advance(time.Minute)
		w.expect("StorageCorrupt", "restore a backup")
	},
	"a DataStore": func(w *world) {
		w.addDataStore()
		w.startStack(onDataStore, `deletionPolicy: Delete`)
		w.editRecord(w.stack("demo").Status.Storage.Range, "0123456789")
		w.expect("RangeLost", "0123456789")
		w.delete(w.keys())
		w.await("demo", "Ready")
		w.delete(w.dataStore())
		w.awaitDataStore("InUse")
		w.deleteStack("demo")
		w.until("the DataStore to go", func(bool) bool { return len(all[*v1alpha1.DataStore](w)) == 0 })
	},
	"an external etcd": func(w *world) {
		ca, err := pki.NewCA("external", w.clock.Now())
		w.check(err)
		key, err := keyutil.MarshalPrivateKeyToPEM(ca.Key)
		w.check(err)
		cert, err := certutil.EncodeCertificates(ca.Cert)
		w.check(err)
		w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.system, Name: "ca"}, Data: map[string][]byte{pki.TLSCert: cert, pki.TLSKey: key, pki.CACert: cert}})
		named := v1alpha1.TLSSecretRef{SecretName: "ca"}
		w.create(&v1alpha1.DataStore{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}, Spec: v1alpha1.DataStoreSpec{
			External:          &v1alpha1.ExternalEtcd{Endpoints: []string{"https://" + newAddress() + ":2379"}, Admin: named, ClientCA: named},
			AllowedNamespaces: &metav1.LabelSelector{},
		}})
		w.until("the DataStore", func(bool) bool { return readiness(w.dataStore().Status.Conditions).Reason == "Unreachable" })
	},
	"backups": func(w *world) {
		expect := func(name, reason string) {
			w.t.Helper()
			w.settle()
			if got := readiness(find[*v1alpha1.StackBackup](w, w.key(name)).Status.Conditions); got.Reason != reason {
				w.t.Errorf("backup %s is %+v, want %s", name, got, reason)
			}
		}
		w.backUp("demo", "early")
		expect("early", "WaitingForStack")
		w.startStack(ephemeral, backedUp)
		expect("early", "WaitingForVolume")
		w.faults["transfer"] = func(*corev1.Pod) fault { return crashes }
		w.addBackupVolume()
		expect("early", "BackupFailed")

		clear(w.faults)
		w.applied("Ready", ephemeral, `backup: {schedule: "0 * * * *", keep: 1, destination: {url: "volume://backups"}, encryptionKey: {name: backup-key, key: key}}`)
		w.advance(time.Hour)
		w.settle()
		if left := all[*v1alpha1.StackBackup](w); len(left) != 2 || !meta.IsStatusConditionTrue(w.stack("demo").Status.Conditions, v1alpha1.ConditionBackupFresh) {
			w.t.Errorf("there are %d backups, want the early one and the newest; the conditions are %v", len(left), w.stack("demo").Status.Conditions)
		}
	},
	"nodes": func(w *world) {
		w.ownTenantObjects()
		const nodes = `workloads: {mode: Nodes}, ` + loadBalancer
		w.setTenant(func(t *tenant) {
			t.refusesWrites, t.nodes.Nodes = true, []nodereport.Node{{Name: "machine", KubeletVersion: "v1.37.0"}}
		})
		w.apply("demo", nodes)
		w.expect("AddonsFailed", "spec.workloads")
		w.setTenant(func(t *tenant) { t.refusesWrites = false })
		w.retry()
		w.await("demo", "Ready")
		w.apply("demo", loadBalancer)
		w.expect("InvalidSpec", "while the stack has nodes: machine")
		w.applied("Ready", nodes, `rotation: {ca: again, overlap: 1h}`)
		w.advance(61 * time.Minute)
		w.expect("NodesBehind", "machine")
		w.setTenant(func(t *tenant) { t.nodes.Nodes = nil })
		w.await("demo", "Ready")
	},
}

// TestReasons adds those that no other test reaches. TestMain checks that none is left.
func TestReasons(t *testing.T) {
	t.Parallel()
	for name, trouble := range troubles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trouble(newWorld(t))
		})
	}
}
