package addons

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	coordinationv1ac "k8s.io/client-go/applyconfigurations/coordination/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"apistack.dev/apistack/internal/programs/noderenewal"
)

// nodeRenewer has a new template whenever the CAs change. Its pods take turns by themselves.
func (c Cluster) nodeRenewer() objects {
	const name = "apistack-node-renewer"
	container := func(name string, args ...string) *corev1ac.ContainerApplyConfiguration {
		return corev1ac.Container().WithName(name).WithImage(imageOf(c.Spec.TunnelAgent, c.RenewerImage)).
			WithCommand("/apistack", noderenewal.Command).WithArgs(args...).WithResources(requests("1m", "24Mi"))
	}
	daemon := c.daemon(container(name, noderenewal.Idle).WithSecurityContext(confined().WithRunAsNonRoot(true)))
	daemon.Spec.WithUpdateStrategy(appsv1ac.DaemonSetUpdateStrategy().WithRollingUpdate(appsv1ac.RollingUpdateDaemonSet().WithMaxUnavailable(intstr.FromString("100%"))))
	pod := daemon.Spec.Template.WithAnnotations(map[string]string{"apistack.dev/cas": fmt.Sprintf("%x", sha256.Sum256(c.CAs))}).Spec

	renew := container("renew", "--issuer="+c.Issuer, "--since="+c.IssuerSince.UTC().Format(time.RFC3339)).
		WithSecurityContext(corev1ac.SecurityContext().WithPrivileged(true).WithRunAsUser(0))
	for i, directory := range []string{path.Dir(noderenewal.Kubeadm.Kubeconfig), noderenewal.Kubeadm.CertDir, path.Dir(noderenewal.KubeletSocket)} {
		volume := "host-" + strconv.Itoa(i)
		renew.WithVolumeMounts(corev1ac.VolumeMount().WithName(volume).WithMountPath(directory))
		pod.WithVolumes(corev1ac.Volume().WithName(volume).WithHostPath(corev1ac.HostPathVolumeSource().WithPath(directory).WithType(corev1.HostPathDirectory)))
	}
	pod.WithHostPID(true).WithInitContainers(renew)
	return append(grantIn(metav1.NamespaceSystem, "apistack:take-turns", may("get update", coordinationv1.GroupName, "leases").WithResourceNames(noderenewal.LeaseName), account(name)),
		coordinationv1ac.Lease(noderenewal.LeaseName, metav1.NamespaceSystem), corev1ac.ServiceAccount(name, metav1.NamespaceSystem), daemon)
}
