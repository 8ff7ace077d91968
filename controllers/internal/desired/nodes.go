package desired

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// checkNodes refuses a change that the stack's nodes would not survive. It asks the stack only if the change is of
// that kind, and waits if it gets no answer.
func (s Spec) checkNodes(ctx context.Context, stored *state.State, config *serverconfig.Config) ([]serverconfig.Finding, error) {
	if !stored.Started() || stored.Established.Workloads == "" {
		return nil, nil
	}
	past := stored.Established
	leaves, upgrades := config.Workloads != past.Workloads, config.Nodes != nil && config.Version != past.Version
	moves := config.Nodes != nil && losesAddress(stored.Expose, serverconfig.Exposure(s.stack.Spec.Expose), config.SANs)
	if !leaves && !upgrades && !moves {
		return nil, nil
	}
	identity, err := stored.Keyring.OperatorTLS(s.now)
	if err != nil {
		return nil, err
	}
	report, err := pods.AskServer[nodereport.Report](ctx, identity, workload.For(s.stack).Endpoint()+nodereport.Path)
	if err != nil {
		return nil, outcome.Waiting(v1alpha1.ReasonWaitingForStack,
			"a change of spec.version, spec.expose or spec.workloads.mode waits until the stack can be asked about its nodes: %v", err)
	}

	var names []string
	for _, node := range report.Nodes {
		names = append(names, node.Name)
	}
	nodes, old := strings.Join(outcome.FirstFew(names), ", "), strings.Join(outcome.FirstFew(report.TooOldFor(version.MustParseMajorMinor(config.Version))), ", ")
	var field, message string
	switch {
	case leaves && nodes != "" && past.Workloads == v1alpha1.WorkloadsHost:
		field, message = "spec.workloads.mode", "cannot leave Host while the stack has pods on nodes: "+nodes
	case leaves && nodes != "":
		field, message = "spec.workloads.mode", fmt.Sprintf("cannot leave %s while the stack has nodes: %s", past.Workloads, nodes)
	case leaves && report.Claims && past.Workloads == v1alpha1.WorkloadsHost:
		field, message = "spec.workloads.mode", "cannot leave Host while the stack has PersistentVolumeClaims"
	case upgrades && old != "":
		field, message = "spec.version", fmt.Sprintf("%s supports kubelets at most three minors older, and %s; upgrade the nodes first", config.Version, old)
	case moves && nodes != "":
		field, message = "spec.expose", fmt.Sprintf("the stack would lose the address at which its nodes joined (%s); "+
			"if a former hostname will go on leading to it, list that in spec.certificates.extraSANs", nodes)
	default:
		return nil, nil
	}
	return []serverconfig.Finding{{Field: field, Message: message}}, nil
}

// losesAddress says whether a change takes away a hostname, or an address that the cluster has assigned.
func losesAddress(from, to v1alpha1.Expose, sans []string) bool {
	if from.Hostname != "" {
		return from.Hostname != to.Hostname && !slices.Contains(sans, from.Hostname)
	}
	assigned := from.Service.Type == corev1.ServiceTypeNodePort || from.Service.Type == corev1.ServiceTypeLoadBalancer
	return assigned && from.Service.Type != to.Service.Type
}
