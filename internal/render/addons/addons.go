// Package addons renders what a stack holds so that machines can join it and work: the objects that kubeadm and the
// kubelet read, kube-proxy, CoreDNS and the tunnel agent. It is pure.
package addons

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/noderenewal"
	"apistack.dev/apistack/internal/render/serverconfig"
)

// A Cluster is what the objects depend on.
type Cluster struct {
	serverconfig.Nodes
	Spec   v1alpha1.NodeWorkloads
	Domain string
	// Host and Port are where machines reach the stack, and CAs what they are to trust.
	Host string
	Port int32
	CAs  []byte
	// Image is the stack's own. RenewerImage is the newest that it could have, since earlier releases lack that program.
	Image, RenewerImage string
	// Signers changes when the add-ons' pods must be replaced, to read new CAs and get new tokens.
	Signers string
	// Issuer is the nodereport.Authority of the CA that has signed kubelets' certificates since IssuerSince. That time
	// is zero unless the CA before it is still in force.
	Issuer      string
	IssuerSince time.Time
}

type objects = []runtime.ApplyConfiguration

// Manifests returns all the objects as YAML.
func (c Cluster) Manifests() ([]byte, error) {
	all, err := c.joining()
	if err != nil {
		return nil, err
	}
	all = append(all, c.kubernetesEndpoints()...)
	if enabled(c.Spec.TunnelAgent) {
		all = append(all, c.tunnelAgent()...)
	}
	if enabled(c.Spec.KubeProxy.Addon) {
		all = append(all, c.kubeProxy()...)
	}
	if enabled(c.Spec.CoreDNS.Addon) {
		all = append(all, c.coreDNS()...)
	}
	if c.Spec.RenewAutomatically {
		all = append(all, c.nodeRenewer()...)
	}
	var manifests []byte
	for _, object := range all {
		text, err := yaml.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("encoding an add-on: %w", err)
		}
		manifests = fmt.Appendf(manifests, "---\n%s", text)
	}
	return manifests, nil
}

// Warnings tell of what will not work.
func (c Cluster) Warnings() []string {
	if _, relayed := c.apiEndpoint(); relayed && !enabled(c.Spec.TunnelAgent) {
		return []string{"spec.workloads.nodes.tunnelAgent.enabled: without the agent, the kubernetes Service leads nowhere, since " +
			c.Host + " is no IP address of the service range's family"}
	}
	return nil
}

func (c Cluster) endpoint() string { return net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) }

func enabled(addon v1alpha1.Addon) bool { return ptr.Deref(addon.Enabled, true) }

// imageOf gives a bare name the tag and digest of the standard image.
func imageOf(addon v1alpha1.Addon, standard string) string {
	given, err := reference.ParseNormalizedNamed(addon.Image)
	switch {
	case err != nil:
		return standard
	case !reference.IsNameOnly(given):
		return addon.Image
	}
	// The name may start with a host and a port.
	last := standard[strings.LastIndex(standard, "/")+1:]
	if i := strings.IndexAny(last, ":@"); i >= 0 {
		return addon.Image + last[i:]
	}
	return addon.Image
}

func labelsOf(app string) map[string]string { return map[string]string{"k8s-app": app} }

func selectorOf(app string) *metav1ac.LabelSelectorApplyConfiguration {
	return metav1ac.LabelSelector().WithMatchLabels(labelsOf(app))
}

// pod runs a container under the service account of its own name.
func (c Cluster) pod(app string, container *corev1ac.ContainerApplyConfiguration) *corev1ac.PodTemplateSpecApplyConfiguration {
	return corev1ac.PodTemplateSpec().WithLabels(labelsOf(app)).WithAnnotations(map[string]string{noderenewal.SignersAnnotation: c.Signers}).
		WithSpec(corev1ac.PodSpec().
			WithServiceAccountName(*container.Name).
			WithNodeSelector(map[string]string{corev1.LabelOSStable: "linux"}).
			WithContainers(container.WithTerminationMessagePolicy(corev1.TerminationMessageFallbackToLogsOnError)))
}

// daemon runs on every node, before that has a pod network or Services, so it is told where the stack is.
func (c Cluster) daemon(container *corev1ac.ContainerApplyConfiguration) *appsv1ac.DaemonSetApplyConfiguration {
	name := *container.Name
	pod := c.pod(name, container.WithEnv(
		corev1ac.EnvVar().WithName("KUBERNETES_SERVICE_HOST").WithValue(c.Host),
		corev1ac.EnvVar().WithName("KUBERNETES_SERVICE_PORT").WithValue(strconv.Itoa(int(c.Port)))))
	pod.Spec.WithHostNetwork(true).WithPriorityClassName("system-node-critical").
		WithTolerations(corev1ac.Toleration().WithOperator(corev1.TolerationOpExists))
	return appsv1ac.DaemonSet(name, metav1.NamespaceSystem).WithLabels(labelsOf(name)).
		WithSpec(appsv1ac.DaemonSetSpec().WithSelector(selectorOf(name)).WithTemplate(pod))
}

func fieldVariable(name, path string) *corev1ac.EnvVarApplyConfiguration {
	return corev1ac.EnvVar().WithName(name).WithValueFrom(corev1ac.EnvVarSource().WithFieldRef(corev1ac.ObjectFieldSelector().WithFieldPath(path)))
}

// confined is the security context of a container with no rights but the given ones.
func confined(capabilities ...corev1.Capability) *corev1ac.SecurityContextApplyConfiguration {
	return corev1ac.SecurityContext().WithAllowPrivilegeEscalation(false).WithReadOnlyRootFilesystem(true).
		WithCapabilities(corev1ac.Capabilities().WithDrop("ALL").WithAdd(capabilities...)).
		WithSeccompProfile(corev1ac.SeccompProfile().WithType(corev1.SeccompProfileTypeRuntimeDefault))
}

func requests(cpu, memory string) *corev1ac.ResourceRequirementsApplyConfiguration {
	return corev1ac.ResourceRequirements().WithRequests(corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)})
}
