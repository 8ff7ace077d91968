package translate

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podsecurity "k8s.io/pod-security-admission/api"
)

// The ConfigMap in which the operator keeps the View. It is compressed, so that thousands of nodes fit.
const (
	ViewName = "apistack-view"
	ViewKey  = "view.json.gz"
)

// ConditionTaints starts the keys of the taints that tell a node's state. A View has no others.
const ConditionTaints = "node.kubernetes.io/"

// A View is all that a syncer knows of the host beyond its namespace, and the tenant may know all of it. It only informs:
// the namespace's own limits are what enforces.
type View struct {
	// Nodes are those that the stack may use, in the order of their names.
	Nodes          []corev1.Node            `json:"nodes,omitempty"`
	StorageClasses []storagev1.StorageClass `json:"storageClasses,omitempty"`
	RuntimeClasses []nodev1.RuntimeClass    `json:"runtimeClasses,omitempty"`
	// ServiceCIDRs is empty for a host before 1.33.
	ServiceCIDRs []string `json:"serviceCIDRs,omitempty"`

	PodSecurity podsecurity.Level `json:"podSecurity,omitempty"`
	// ServiceTypes are those besides ClusterIP that the quota has room for.
	ServiceTypes []corev1.ServiceType `json:"serviceTypes,omitempty"`

	Imports []Import               `json:"imports,omitempty"`
	Exports []types.NamespacedName `json:"exports,omitempty"`
}

// An Import is a Service of the host's that the tenant has too.
type Import struct {
	// As is its name in the stack, and Host the one that the host's DNS knows.
	As   types.NamespacedName `json:"as"`
	Host string               `json:"host"`
	// ClusterIP is None if it has no address.
	ClusterIP string               `json:"clusterIP"`
	Ports     []corev1.ServicePort `json:"ports,omitempty"`
}

// Encode is the same for equal views.
func (v View) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	compressor := gzip.NewWriter(&encoded)
	err := errors.Join(json.NewEncoder(compressor).Encode(v), compressor.Close())
	return encoded.Bytes(), err
}

// DecodeView reads the ConfigMap.
func DecodeView(from *corev1.ConfigMap) (view View, _ error) {
	plain, err := gzip.NewReader(bytes.NewReader(from.BinaryData[ViewKey]))
	if err == nil {
		err = json.NewDecoder(plain).Decode(&view)
	}
	if err != nil {
		return View{}, fmt.Errorf("reading ConfigMap %s: %w", from.Name, err)
	}
	return view, nil
}

// Privileged says whether the stack's pods may be root on the nodes.
func (v View) Privileged() bool { return v.PodSecurity == podsecurity.LevelPrivileged }

// Exposes says whether a type of Service can be reached from outside the host.
func (v View) Exposes(kind corev1.ServiceType) bool { return slices.Contains(v.ServiceTypes, kind) }

// Node returns the one of a name, or nil.
func (v View) Node(name string) *corev1.Node {
	i, found := slices.BinarySearchFunc(v.Nodes, name, func(node corev1.Node, name string) int { return strings.Compare(node.Name, name) })
	if !found {
		return nil
	}
	return v.Nodes[i].DeepCopy()
}

// Import returns the one that has a name in the stack, or nil.
func (v View) Import(as types.NamespacedName) *Import {
	if i := slices.IndexFunc(v.Imports, func(imported Import) bool { return imported.As == as }); i >= 0 {
		return &v.Imports[i]
	}
	return nil
}

// RuntimeClass returns the host's that has the handler of one of the tenant's, and if it can, the name too.
func (v View) RuntimeClass(name, handler string) (class string, ok bool) {
	for i := range v.RuntimeClasses {
		if candidate := &v.RuntimeClasses[i]; candidate.Handler == handler && (!ok || candidate.Name == name) {
			class, ok = candidate.Name, true
		}
	}
	return class, ok
}

// StandInLabel marks the objects in a stack that stand for the host's, but for Nodes. Its value depends on the object's
// name, so what the tenant copies under another name is its own.
const StandInLabel = "apistack.dev/from-host"

func standInMark(object metav1.Object) string {
	return digest(object.GetNamespace() + "/" + object.GetName())
}

// MarkStandIn gives an object the StandInLabel.
func MarkStandIn(object metav1.Object) {
	labels := object.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[StandInLabel] = standInMark(object)
	object.SetLabels(labels)
}

// IsStandIn says whether an object has been marked.
func IsStandIn(object metav1.Object) bool {
	return object.GetLabels()[StandInLabel] == standInMark(object)
}
