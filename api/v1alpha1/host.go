package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// HostWorkloads says what a stack's pods may do on the management cluster.
type HostWorkloads struct {
	// podSecurity is the level that the host enforces on them: baseline, the default; restricted; or privileged, which
	// is root on the host's nodes, and needs the chart's hostMode.allowPrivileged.
	// +kubebuilder:validation:Enum=baseline;restricted;privileged
	// +optional
	PodSecurity string `json:"podSecurity,omitempty"`

	// quota bounds them together, with the keys of a ResourceQuota's spec.hard. Unless it names them, there may be
	// 100 pods, 50 services and 20 persistentvolumeclaims, other objects in proportion, and no services.nodeports
	// or services.loadbalancers.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Quota map[string]intstr.IntOrString `json:"quota,omitempty"`

	// defaultResources are given to each container that names none.
	// +optional
	DefaultResources *Resources `json:"defaultResources,omitempty"`

	// nodeSelector limits new pods to nodes with these labels.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations are those of every new pod. The pod's own do not count on the host.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// ingresses has the host serve the stack's Ingresses.
	// +optional
	Ingresses *HostIngresses `json:"ingresses,omitempty"`

	// services lets Services be reached by name from the other side.
	// +optional
	Services *HostServices `json:"services,omitempty"`
}

// HostServices lists the Services that cross between a stack and its own namespace of the management cluster.
type HostServices struct {
	// fromHost are Services in the stack's namespace. Each has a name there, and appears in the stack as NAMESPACE/NAME.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	FromHost []ServiceMapping `json:"fromHost,omitempty"`

	// toHost are Services in the stack. Each is named NAMESPACE/NAME, and appears in the stack's namespace as a name.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	ToHost []ServiceMapping `json:"toHost,omitempty"`
}

// A ServiceMapping gives a Service a name on the other side.
type ServiceMapping struct {
	// name is the Service's own.
	// +kubebuilder:validation:MaxLength=127
	// +required
	Name string `json:"name"`

	// as is its name on the other side.
	// +kubebuilder:validation:MaxLength=127
	// +required
	As string `json:"as"`
}

// HostIngresses says how the host serves a stack's Ingresses.
type HostIngresses struct {
	// className is the host's IngressClass for all of them.
	// +kubebuilder:validation:MaxLength=253
	// +required
	ClassName string `json:"className"`

	// controllerNamespace is where that class's controller runs. Its pods may call the stack's.
	// +kubebuilder:validation:MaxLength=63
	// +required
	ControllerNamespace string `json:"controllerNamespace"`

	// domains hold every host that an Ingress may name.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +required
	Domains []string `json:"domains"`

	// allowedAnnotations are the keys of those that reach the host. List none that makes its controller run code, or
	// that names another of the host's objects.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	// +listType=atomic
	// +optional
	AllowedAnnotations []string `json:"allowedAnnotations,omitempty"`
}
