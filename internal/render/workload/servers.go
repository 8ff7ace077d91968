package workload

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd/dataid"
	"apistack.dev/apistack/internal/programs/installation"
	"apistack.dev/apistack/internal/render/serverconfig"
)

// RevisionAnnotation names the revision that a Deployment's pods run.
const RevisionAnnotation = "apistack.dev/revision"

// SchedulerContainer is in the controllers' pods. Every other container has the name of its component.
const SchedulerContainer = "scheduler"

// The ports of an API server pod.
const (
	APIServerPort      = 6443
	APIServerProbePort = 8081
	// APIServerProxyPort is APIServerPort behind a header of the PROXY protocol.
	APIServerProxyPort = 6444
)

const (
	controllersPort = 10257
	schedulerPort   = 10259
	configDir       = "/etc/apistack/config"
	configVolume    = "config"

	// drainTime is how long a terminating server keeps serving, while its address leaves the Service.
	drainTime = 5 * time.Second
	// requestGrace follows the drain, and covers a request that runs to the default timeout.
	requestGrace = 85 * time.Second
	// trialTime is how long a pod of an unproven revision must stay ready before an old pod goes.
	trialTime = 5 * time.Second
	// standbyTime stands for "until further notice".
	standbyTime = 365 * 24 * time.Hour

	storageAnnotation = "apistack.dev/storage-identity"
	backendAnnotation = "apistack.dev/backend"
	stampAnnotation   = "apistack.dev/keys-stamp"
)

// Environment describes the stack's pods to serverconfig.
func (s Stack) Environment() serverconfig.Environment {
	return serverconfig.Environment{
		ConfigDir:         configDir,
		APIServerPKIDir:   pkiDir,
		ControllersPKIDir: pkiDir,
		InternalNames:     s.SANs(APIServer),
		Port:              APIServerPort,
		ProbePort:         APIServerProbePort,
		ControllersPort:   controllersPort,
		SchedulerPort:     schedulerPort,
		ShutdownDelay:     drainTime,
		IPv6:              s.platform.IPv6,
		// Even a lone controller manager is two while it is replaced.
		LeaderElection: true,
	}
}

// A Rollout is what a Deployment's pods should run.
type Rollout struct {
	Revision *Revision
	// Trial is set while the revision replaces one that is known to be good.
	Trial   bool
	Backend Backend
	// Standby starts a whole new set of pods beside the old ones, and takes none away.
	Standby bool
	// Switched follows Standby. The old pods get no more requests, so they go even if half of the new ones are not ready.
	Switched bool
	// Stamp, Serial and Tokens are the keyring's. They stand outside the revision, since a rollback must not undo them.
	Stamp  string
	Serial int
	Tokens pki.Tokens
}

// APIServerDeployment runs the chain.
func (s Stack) APIServerDeployment(rollout Rollout) *appsv1ac.DeploymentApplyConfiguration {
	revision := rollout.Revision
	template := s.serverTemplate(APIServer, rollout, corev1ac.Container().
		WithPorts(port("https", APIServerPort), port(probePort, APIServerProbePort)).
		WithResources(resources(revision.Pod.Resources, "50m", "256Mi")).
		WithReadinessProbe(readiness(corev1.URISchemeHTTP, "/readyz")).
		WithLivenessProbe(liveness(corev1.URISchemeHTTP, "/livez")))
	storage := s.mountBackend(template, "etcd", rollout.Backend)
	args := revision.Config.APIServerCommandLine(rollout.Tokens, storage)
	if revision.Config.Host != nil {
		args = append(args, s.proxyFlags()...)
	}
	command(&template.Spec.Containers[0], "apiserver", args).WithEnv(
		corev1ac.EnvVar().WithName(dataid.KeyVariable).WithValue(storage.Root.DataID()),
		corev1ac.EnvVar().WithName(dataid.FileVariable).WithValue(path.Join(pkiDir, dataid.FileName)),
		corev1ac.EnvVar().WithName(installation.FileVariable).WithValue(path.Join(pkiDir, installation.FileName)),
		corev1ac.EnvVar().WithName(installation.ProxyAddressVariable).WithValue(":"+strconv.Itoa(APIServerProxyPort)))

	config := corev1ac.SecretVolumeSource().WithSecretName(revision.Name)
	for _, name := range slices.Sorted(maps.Keys(revision.Config.Files)) {
		config.WithItems(corev1ac.KeyToPath().WithKey(filePrefix + name).WithPath(name))
	}
	mount(template, corev1ac.Volume().WithName(configVolume).WithSecret(config), configDir, readOnly)
	template.WithLabels(map[string]string{BackendLabel: rollout.Backend.Label()})
	template.WithAnnotations(map[string]string{backendAnnotation: rollout.Backend.digest()})
	grace := ptr.Deref(revision.Config.ShutdownDelay, metav1.Duration{Duration: drainTime}).Duration + requestGrace
	s.spread(APIServer, template.Spec.WithTerminationGracePeriodSeconds(int64(grace.Seconds())))
	return s.deployment(APIServer, rollout, template)
}

// DrainedAt is when a terminating API server stops taking requests.
func DrainedAt(pod *corev1.Pod) time.Time { return pod.DeletionTimestamp.Add(-requestGrace) }

// ControllersDeployment runs the controller manager, and the scheduler of a stack that has one.
func (s Stack) ControllersDeployment(rollout Rollout) *appsv1ac.DeploymentApplyConfiguration {
	revision, config := rollout.Revision, rollout.Revision.Config
	template := s.serverTemplate(Controllers, rollout, managerContainer("controller-manager", config.ControllerManagerArgs, revision.ControllerResources, port(probePort, controllersPort)))
	if config.Nodes != nil {
		container := managerContainer(SchedulerContainer, config.Nodes.SchedulerArgs, revision.SchedulerResources, port("scheduler-probe", schedulerPort))
		scheduler := s.serverTemplate(Controllers, rollout, container).Spec.Containers[0]
		s.spread(Controllers, template.Spec.WithContainers(scheduler.WithName(SchedulerContainer)))
	}
	return s.deployment(Controllers, rollout, template)
}

func managerContainer(role string, args []string, given *v1alpha1.Resources, health *corev1ac.ContainerPortApplyConfiguration) *corev1ac.ContainerApplyConfiguration {
	ready, live := readiness(corev1.URISchemeHTTPS, "/healthz"), liveness(corev1.URISchemeHTTPS, "/healthz")
	ready.HTTPGet.WithPort(intstr.FromString(*health.Name))
	live.HTTPGet.WithPort(intstr.FromString(*health.Name))
	return command(corev1ac.Container(), role, args).
		WithPorts(health).WithResources(resources(given, "10m", "64Mi")).WithReadinessProbe(ready).WithLivenessProbe(live)
}

// serverTemplate has a server wait for the current keys, since the kubelet may mount a stale copy of them, and a
// started pod is taken as proof that they are in use.
func (s Stack) serverTemplate(c Component, rollout Rollout, container *corev1ac.ContainerApplyConfiguration) *corev1ac.PodTemplateSpecApplyConfiguration {
	template := s.podTemplate(c, rollout.Revision.Image, rollout.Revision.Pod, container.WithEnv(
		corev1ac.EnvVar().WithName("APISTACK_KEYS_SERIAL").WithValue(strconv.Itoa(rollout.Serial)),
		corev1ac.EnvVar().WithName("APISTACK_KEYS_SERIAL_FILE").WithValue(path.Join(pkiDir, pki.SerialFile))))
	mountSecret(template, pkiVolume, s.PKISecretName(c), pkiDir)
	return template.WithAnnotations(map[string]string{
		RevisionAnnotation: rollout.Revision.Name,
		storageAnnotation:  rollout.Backend.Identity,
		stampAnnotation:    rollout.Stamp,
	})
}

// SameRollout says whether the annotations of two pod templates stand for the same Rollout.
func SameRollout(a, b map[string]string) bool {
	return !slices.ContainsFunc([]string{RevisionAnnotation, storageAnnotation, backendAnnotation, stampAnnotation}, func(key string) bool { return a[key] != b[key] })
}

// deployment replaces pods one at a time, and takes none away before its successor is ready.
func (s Stack) deployment(c Component, rollout Rollout, template *corev1ac.PodTemplateSpecApplyConfiguration) *appsv1ac.DeploymentApplyConfiguration {
	update := appsv1ac.RollingUpdateDeployment().WithMaxSurge(intstr.FromInt32(1)).WithMaxUnavailable(intstr.FromInt32(0))
	spec := appsv1ac.DeploymentSpec().
		WithReplicas(s.ReplicasOf(c, rollout.Revision.Config.Workloads)).
		WithSelector(s.labelSelector(c)).
		// With none, draining pods would lose their ReplicaSet, and the disruption budget could not count them.
		WithRevisionHistoryLimit(1).
		WithStrategy(appsv1ac.DeploymentStrategy().WithType(appsv1.RollingUpdateDeploymentStrategyType).WithRollingUpdate(update)).
		WithTemplate(template)
	switch {
	case rollout.Standby:
		update.WithMaxSurge(intstr.FromString("100%"))
		spec.WithMinReadySeconds(int32(standbyTime.Seconds())).WithProgressDeadlineSeconds(int32(standbyTime.Seconds()) + 1)
	case rollout.Switched && c == APIServer:
		update.WithMaxUnavailable(intstr.FromString("50%"))
	case rollout.Trial:
		spec.WithMinReadySeconds(int32(trialTime.Seconds()))
	}
	return owned(s.Owner, c, appsv1ac.Deployment(s.Name(c), s.namespace)).WithSpec(spec)
}
