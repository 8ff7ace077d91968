package workload

import (
	"encoding/json"
	"net"
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/syncer"
	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// SyncerDeployment runs the syncer of a stack in mode Host. It is the only pod with a token for the management
// cluster, whose rights are those of SyncerRole.
func (s Stack) SyncerDeployment(rollout Rollout) *appsv1ac.DeploymentApplyConfiguration {
	// Some of the tenant's pods run the image too, as the patches leave it. They must not be lent a pull secret.
	var lent Image
	var pod corev1ac.PodSpecApplyConfiguration
	if spec := patched(newPatcher(rollout.Revision), s.syncerDeployment(rollout, lent)).Spec; spec != nil && spec.Template != nil {
		pod = ptr.Deref(spec.Template.Spec, pod)
	}
	for _, container := range pod.Containers {
		if ptr.Deref(container.Name, "") == string(Syncer) && len(pod.ImagePullSecrets) == 0 {
			lent = Image{Name: ptr.Deref(container.Image, ""), PullPolicy: ptr.Deref(container.ImagePullPolicy, "")}
		}
	}
	return s.syncerDeployment(rollout, lent)
}

func (s Stack) syncerDeployment(rollout Rollout, lent Image) *appsv1ac.DeploymentApplyConfiguration {
	config := rollout.Revision.Config
	settings, _ := json.Marshal(syncer.Settings{ //nolint:errchkjson // It has been read from JSON.
		Translator: translate.Translator{
			Namespace: s.WorkloadNamespace(), Domain: config.ClusterDomain, Image: lent.Name, PullPolicy: lent.PullPolicy,
			NodeSelector: config.Host.NodeSelector, Tolerations: config.Host.Tolerations, Ingresses: config.Host.Ingresses,
		},
		PKIDir: pkiDir, OwnHost: s.Host(Syncer), APIHost: s.Host(APIServer), Elect: s.replicas > 1,
	})
	template := s.serverTemplate(Syncer, rollout, command(corev1ac.Container(), syncer.Command, []string{string(settings)}).
		WithPorts(port("gate", syncer.GatePort), port(probePort, syncer.ProbePort),
			port("dns-tcp", syncer.DNSPort), port("dns", syncer.DNSPort).WithProtocol(corev1.ProtocolUDP)).
		WithResources(requests("10m", "48Mi")).
		WithReadinessProbe(readiness(corev1.URISchemeHTTP, "/readyz")).
		WithLivenessProbe(liveness(corev1.URISchemeHTTP, "/healthz")))
	s.spread(Syncer, template.Spec.WithServiceAccountName(s.Name(Syncer)).WithAutomountServiceAccountToken(true))
	return s.deployment(Syncer, rollout, template)
}

// SyncerService is the name server of the stack's pods, which know it by its address.
func (s Stack) SyncerService() *corev1ac.ServiceApplyConfiguration {
	return s.service(Syncer, s.Name(Syncer), s.Selector(Syncer),
		servicePort("gate", syncer.GatePort), servicePort("dns-tcp", 53), servicePort("dns", 53).WithProtocol(corev1.ProtocolUDP))
}

// SyncerAccount is the syncer's identity in the management cluster.
func (s Stack) SyncerAccount() *corev1ac.ServiceAccountApplyConfiguration {
	return owned(s.Owner, Syncer, corev1ac.ServiceAccount(s.Name(Syncer), s.namespace))
}

// proxyFlags lead an API server to the syncer.
func (s Stack) proxyFlags() []string {
	return []string{
		"--workload-proxy=" + net.JoinHostPort(s.Host(Syncer), strconv.Itoa(syncer.GatePort)),
		"--workload-proxy-ca-file=" + path.Join(pkiDir, pki.CACert),
		"--activity-ignored-user=" + pki.SyncerUser,
	}
}
