package workload

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"apistack.dev/apistack/internal/programs/installation"
)

// A Platform is what children must allow for in a management cluster.
type Platform struct {
	// OpenShift gives each pod an fsGroup and refuses one of the pod's choice, and has a router of its own.
	OpenShift bool
	// PlainAffinity is set before Kubernetes 1.31, which drops the matchLabelKeys of an affinity term.
	PlainAffinity bool
	// IPv6 is set where Services are of that family unless they ask for another.
	IPv6 bool
	// Ranges belong to the cluster, although they look public.
	Ranges []netip.Prefix
	// Scraped is set if a Prometheus is to read the metrics of API servers. Monitors, which may be nil, selects the
	// namespaces from which NetworkPolicies let it, and read those of etcd.
	Scraped  bool
	Monitors *metav1.LabelSelector
	// Domain is the cluster's, if it is known.
	Domain string
	// Privileged and RuntimeClasses are what the installation permits in mode Host.
	Privileged     bool
	RuntimeClasses []string
}

// Installation returns the file that tells API servers of the platform, or nil.
func (p Platform) Installation() []byte {
	return installation.Settings{ManagementRanges: p.Ranges, OpenMetrics: p.Scraped}.Encode()
}
