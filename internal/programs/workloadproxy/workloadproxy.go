// Package workloadproxy is what an API server and its syncer say to each other, besides what a kubelet would be asked.
package workloadproxy

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// AdmitPath takes a [Request], and answers with a [Response].
const AdmitPath = "/admit"

// MetricsHost stands for the syncer's own metrics API. No resolver knows it.
const (
	MetricsHost    = "metrics.apistack.invalid"
	MetricsAddress = MetricsHost + ":443"
)

// A Request is about a write that the mutating admission plugins have finished with.
type Request struct {
	// Object is in its preferred version. OldObject is set in an update.
	Object    json.RawMessage `json:"object"`
	OldObject json.RawMessage `json:"oldObject,omitempty"`
	User      string          `json:"user"`
	DryRun    bool            `json:"dryRun,omitempty"`
	// NodePortRange is the server's.
	NodePortRange utilnet.PortRange `json:"nodePortRange"`
}

// A Response says what the host makes of a write.
type Response struct {
	// Refusal forbids it. Warnings name what will have no effect.
	Refusal  string   `json:"refusal,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Assigned may be set for a Service.
	Assigned *Assigned `json:"assigned,omitempty"`
}

// Assigned is what the host has given a Service. It fills the fields that the Service has left out.
type Assigned struct {
	ClusterIP string `json:"clusterIP,omitempty"`
	// NodePorts are in the order of the Service's ports.
	NodePorts           []int32 `json:"nodePorts,omitempty"`
	HealthCheckNodePort int32   `json:"healthCheckNodePort,omitempty"`
}

// judged holds the kinds that depend on a kubelet, a scheduler or another part that only the host has.
var judged = map[string][]string{
	"":                  {"Pod", "ReplicationController", "Service", "Endpoints", "PersistentVolumeClaim", "PersistentVolume", "Node"},
	"apps":              {"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"},
	"autoscaling":       {"HorizontalPodAutoscaler"},
	"batch":             {"Job", "CronJob"},
	"discovery.k8s.io":  {"EndpointSlice"},
	"networking.k8s.io": {"Ingress", "IngressClass", "NetworkPolicy"},
	"node.k8s.io":       {"RuntimeClass"},
	"resource.k8s.io":   {"DeviceClass", "ResourceClaim", "ResourceClaimTemplate"},
	"scheduling.k8s.io": {"PriorityClass"},
	"storage.k8s.io":    {"StorageClass", "CSIDriver", "VolumeAttributesClass"},
}

// Judges says whether the syncer is asked about writes of a kind.
func Judges(kind schema.GroupKind) bool { return slices.Contains(judged[kind.Group], kind.Kind) }
