package v1alpha1

// Workloads says where a stack's pods run.
type Workloads struct {
	// mode is None, the default, for an API without running pods; Nodes for machines that join the stack; or Host
	// for pods that run on the management cluster. A mode cannot be left while the stack has machines, or pods or volumes on the host.
	// +optional
	Mode WorkloadMode `json:"mode,omitempty"`

	// nodes goes with mode Nodes.
	// +optional
	Nodes *NodeWorkloads `json:"nodes,omitempty"`

	// host goes with mode Host.
	// +optional
	Host *HostWorkloads `json:"host,omitempty"`
}

// WorkloadMode says where a stack's pods run.
// +kubebuilder:validation:Enum=None;Nodes;Host
type WorkloadMode string

const (
	// WorkloadsNone is an API server whose pods do not run.
	WorkloadsNone WorkloadMode = "None"
	// WorkloadsNodes runs pods on machines that join the stack.
	WorkloadsNodes WorkloadMode = "Nodes"
	// WorkloadsHost runs pods on the management cluster.
	WorkloadsHost WorkloadMode = "Host"
)

// NodeWorkloads says what a stack gives the machines that join it.
type NodeWorkloads struct {
	// verifyKubeletCertificates has kubelets ask the stack for their serving certificates, and the API server accept
	// no others. A node that joined without it must join again.
	// +optional
	VerifyKubeletCertificates bool `json:"verifyKubeletCertificates,omitempty"`

	// scheduler tunes the scheduler, which runs beside the controller manager.
	// +optional
	Scheduler Program `json:"scheduler,omitzero"`

	// kubeProxy makes Service addresses work on every node.
	// +optional
	KubeProxy KubeProxy `json:"kubeProxy,omitzero"`

	// coreDNS answers for the names of Services.
	// +optional
	CoreDNS CoreDNS `json:"coreDNS,omitzero"`

	// tunnelAgent opens the tunnel through which the API server reaches nodes and pods. Its image is apistack's.
	// Without it, the API server dials them directly, and private ones must be in spec.network.allowedEgress.
	// +optional
	TunnelAgent Addon `json:"tunnelAgent,omitzero"`

	// renewAutomatically lets a rotation of the CA finish unattended. A privileged pod on each node, one node at a time,
	// renews and restarts the kubelet, and evicts the pods that have read the old CA. It has tunnelAgent's image.
	// +optional
	RenewAutomatically bool `json:"renewAutomatically,omitempty"`
}

// An Addon is a program that is kept running on a stack's nodes.
type Addon struct {
	// enabled is true by default.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`

	// image replaces the default one. If it has neither tag nor digest, it keeps the default's tag, and so goes on
	// following the stack's version.
	// +kubebuilder:validation:MaxLength=512
	// +optional
	Image string `json:"image,omitempty"`
}

// KubeProxy is the add-on that makes Service addresses work.
type KubeProxy struct {
	Addon `json:",inline"`

	// extraArgs are further flags, such as --proxy-mode=nftables.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=atomic
	// +optional
	ExtraArgs []string `json:"extraArgs,omitempty"`
}

// CoreDNS is the add-on that answers for the names of Services.
type CoreDNS struct {
	Addon `json:",inline"`

	// replicas is 2 by default.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`
}
