package nodereport

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubernetes/pkg/auth/nodeidentifier"
	"k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher"
)

// StandInLabel marks the Nodes that stand for the management cluster's. One counts only while it has a pod.
const StandInLabel = "apistack.dev/host-node"

// A Taker makes one server's Report. The zero value has seen no kubelet.
type Taker struct {
	mu      sync.Mutex
	callers map[string]call
}

type call struct {
	cert *x509.Certificate
	at   time.Time
}

// Observe notes the certificate of an authenticated request, if it is a kubelet's.
func (t *Taker) Observe(r *http.Request) {
	caller, ok := request.UserFrom(r.Context())
	// kubectl on the node has the same certificate, and gets a new one before the kubelet does.
	if !ok || !strings.HasPrefix(r.UserAgent(), "kubelet/") || r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return
	}
	cert := r.TLS.PeerCertificates[0]
	// The names differ if someone impersonates the node.
	if node, isNode := nodeidentifier.NewDefaultNodeIdentifier().NodeIdentity(caller); isNode && cert.Subject.CommonName == caller.GetName() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.callers == nil {
			t.callers = map[string]call{}
		}
		t.callers[node] = call{cert, time.Now()}
	}
}

// Take counts the stack's nodes and pods.
func (t *Taker) Take(ctx context.Context, core corev1client.CoreV1Interface) (Report, error) {
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Report{}, fmt.Errorf("listing nodes: %w", err)
	}
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return Report{}, fmt.Errorf("listing pods: %w", err)
	}
	claims, err := core.PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return Report{}, fmt.Errorf("listing claims: %w", err)
	}
	report := t.count(nodes.Items, pods.Items)
	report.Claims = len(claims.Items) > 0
	return report, nil
}

func (t *Taker) count(nodes []corev1.Node, pods []corev1.Pod) Report {
	trust, tokens, used := map[string]Pod{}, map[string]Pod{}, sets.New[string]()
	for i := range pods {
		pod := &pods[i]
		used.Insert(pod.Spec.NodeName)
		note := func(oldest map[string]Pod, since time.Time) {
			if known, ok := oldest[pod.Spec.NodeName]; !ok || since.Before(known.Since) {
				oldest[pod.Spec.NodeName] = Pod{pod.Namespace + "/" + pod.Name, since}
			}
		}
		if _, hasToken := mounts(pod); hasToken {
			note(tokens, pod.CreationTimestamp.Time)
		}
		if since, ok := TrustsSince(pod); ok {
			note(trust, since)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	var report Report
	remaining := map[string]call{}
	for i := range nodes {
		name := nodes[i].Name
		if nodes[i].Labels[StandInLabel] != "" && !used.Has(name) {
			continue
		}
		node := Node{
			Name: name, Created: nodes[i].CreationTimestamp.Time, OldestTrust: trust[name], OldestToken: tokens[name],
			// A node may write anything in these.
			KubeletVersion: fmt.Sprintf("%.32s", nodes[i].Status.NodeInfo.KubeletVersion), Renewed: fmt.Sprintf("%.32s", nodes[i].Annotations[RenewedAnnotation]),
		}
		if last, ok := t.callers[name]; ok {
			node.Credential, remaining[name] = CredentialOf(last.cert, last.at), last
		}
		report.Nodes = append(report.Nodes, node)
	}
	t.callers = remaining
	slices.SortFunc(report.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return report
}

// TrustsSince returns the earliest time at which a running container of a pod may have read the cluster's CAs.
func TrustsSince(pod *corev1.Pod) (since time.Time, ok bool) {
	hasCAs, _ := mounts(pod)
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if running := container.State.Running; hasCAs && running != nil && (!ok || running.StartedAt.Time.Before(since)) {
			since, ok = running.StartedAt.Time, true
		}
	}
	return since, ok
}

// mounts says whether a pod's volumes hold the cluster's CAs, and a service-account token.
func mounts(pod *corev1.Pod) (hasCAs, hasToken bool) {
	for _, volume := range pod.Spec.Volumes {
		hasCAs = hasCAs || volume.ConfigMap != nil && volume.ConfigMap.Name == rootcacertpublisher.RootCACertConfigMapName
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			hasCAs = hasCAs || source.ConfigMap != nil && source.ConfigMap.Name == rootcacertpublisher.RootCACertConfigMapName
			hasToken = hasToken || source.ServiceAccountToken != nil
		}
	}
	return hasCAs, hasToken
}
