package translate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// The kubelet writes a pod's qualified name into /etc/hosts, in the host's terms. So a first init container, which runs
// HostsCommand, writes a file in the tenant's terms, and the other containers mount that.
const (
	HostsCommand = "pod-hosts"
	// HostsContainer also names the volume.
	HostsContainer = "apistack-hosts"
	// KubeletHosts is the kubelet's file, and TenantHosts the one that the command writes.
	KubeletHosts = "/etc/hosts"
	TenantHosts  = hostsDir + "/" + hostsFile

	hostsDir, hostsFile = "/run/apistack", "hosts"
)

// leastLimits are those under which the command ends within a few seconds.
var leastLimits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}

func (c *podCopy) rewriteHosts(qualified string) {
	spec, mounted := &c.hosted.Spec, false
	if c.Image == "" {
		return
	}
	for container := range podutil.ContainerIter(spec, podutil.InitContainers|podutil.Containers) {
		if !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == KubeletHosts }) {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: HostsContainer, MountPath: KubeletHosts, SubPath: hostsFile})
			mounted = true
		}
	}
	if !mounted {
		return
	}
	asRoot := spec.SecurityContext != nil && ptr.Deref(spec.SecurityContext.RunAsUser, 1) == 0
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: HostsContainer, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	spec.InitContainers = slices.Insert(spec.InitContainers, 0, corev1.Container{
		Name: HostsContainer, Image: c.Image, ImagePullPolicy: c.PullPolicy, Command: []string{"/apistack", HostsCommand, spec.Hostname, qualified},
		VolumeMounts: []corev1.VolumeMount{{Name: HostsContainer, MountPath: hostsDir}},
		Resources:    resourcesLike(spec.Containers),
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(!asRoot), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
}

// resourcesLike follows the first container, so that the pod keeps its class of service and satisfies the same quotas.
func resourcesLike(containers []corev1.Container) corev1.ResourceRequirements {
	like := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	if len(containers) == 0 {
		return like
	}
	for name, least := range leastLimits {
		request, requested := containers[0].Resources.Requests[name]
		if limit, limited := containers[0].Resources.Limits[name]; limited && limit.Cmp(least) >= 0 {
			like.Limits[name] = limit
		} else if limited {
			if like.Limits[name] = least; request.Equal(limit) {
				request = least
			}
		}
		if requested {
			like.Requests[name] = request
		}
	}
	return like
}

// Hosts returns a kubelet's file with the tenant's qualified name for a host name.
func Hosts(kubelets, hostname, qualified string) string {
	var text strings.Builder
	for line := range strings.Lines(kubelets) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == hostname && strings.HasPrefix(fields[1], hostname+".") && strings.Contains(fields[1], ".svc.") {
			line = fields[0] + "\t" + qualified + "\t" + hostname + "\n"
		}
		text.WriteString(line)
	}
	return text.String()
}
