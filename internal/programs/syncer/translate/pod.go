package translate

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// imagesAnnotation lists the images that the tenant last asked for.
const imagesAnnotation = prefix + "images"

const evictableAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// Surroundings are what a pod's copy depends on besides the pod.
type Surroundings struct {
	Host View
	// Nameserver answers for the stack's domain.
	Nameserver string
	// API is the address of the stack's API server, for a pod that does not use that.
	API string
	// Owner is the UID of the host's namespace.
	Owner types.UID
	// Services are those of the pod's namespace, with the addresses of their copies.
	Services []*corev1.Service
	// Imported are, for each container, the variables that its envFrom sets. They win over those of Services.
	Imported map[string]sets.Set[string]
	// HasNode says whether a pod may ask for a node by name. It may be nil.
	HasNode func(name string) bool
	// Handler is that of the pod's RuntimeClass.
	Handler string
	// Marks are the labels by which the stack's NetworkPolicies select the pod.
	Marks []string
}

// A podCopy is one pod's translation under way.
type podCopy struct {
	Translator
	Surroundings
	Refusal

	own    *corev1.Pod
	hosted *corev1.Pod
	// tokens and certificates count the projections so far.
	tokens, certificates int
}

// Pod returns the copy of a pod, and a *Refusal if that must not be created. What Pod Security forbids is left for the
// host to refuse.
func (t Translator) Pod(own *corev1.Pod, around Surroundings) (*corev1.Pod, error) {
	spec := own.Spec.DeepCopy()
	c := &podCopy{Translator: t, Surroundings: around, own: own, hosted: &corev1.Pod{ObjectMeta: t.Meta("Pod", own)}}
	maps.Copy(c.hosted.Labels, labelsIn(own.Namespace, own.Labels))
	for _, mark := range around.Marks {
		c.hosted.Labels[mark] = "true"
	}
	// A drain, and the cluster autoscaler, evict only pods that something will replace.
	c.hosted.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: t.Namespace, UID: around.Owner, Controller: new(true)}}
	c.hosted.Annotations[evictableAnnotation] = "true"
	c.hosted.Spec = corev1.PodSpec{
		InitContainers: c.containers(specPath.Child("initContainers"), spec.InitContainers),
		Containers:     c.containers(specPath.Child("containers"), spec.Containers),
		Volumes:        c.volumes(spec.Volumes),

		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),

		RestartPolicy: spec.RestartPolicy, TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds, ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
		SecurityContext: spec.SecurityContext, ShareProcessNamespace: spec.ShareProcessNamespace, HostUsers: spec.HostUsers,
		HostNetwork: spec.HostNetwork, HostPID: spec.HostPID, HostIPC: spec.HostIPC,
		HostAliases: spec.HostAliases, OS: spec.OS, Resources: spec.Resources,
	}
	for _, secret := range spec.ImagePullSecrets {
		c.hosted.Spec.ImagePullSecrets = append(c.hosted.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: c.name(secret.Name)})
	}
	for i, container := range spec.EphemeralContainers {
		copied := c.container(specPath.Child("ephemeralContainers").Index(i), corev1.Container(container.EphemeralContainerCommon))
		c.hosted.Spec.EphemeralContainers = append(c.hosted.Spec.EphemeralContainers,
			corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon(copied), TargetContainerName: container.TargetContainerName})
	}
	for _, gate := range spec.ReadinessGates {
		c.hosted.Spec.ReadinessGates = append(c.hosted.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gateType(gate.ConditionType)})
	}
	NoteResources(c.hosted, own)
	c.resolver(spec)
	c.hostname(spec)
	c.place(spec)
	if name := spec.RuntimeClassName; name != nil {
		class, ok := c.Host.RuntimeClass(*name, c.Handler)
		if c.hosted.Spec.RuntimeClassName = &class; !ok {
			c.forbid(specPath.Child("runtimeClassName"), "the host permits no RuntimeClass with the handler of %q", *name)
		}
	}
	c.forbidIf(len(spec.ResourceClaims) > 0, specPath.Child("resourceClaims"))
	return c.hosted, c.orNil()
}

func (c *podCopy) name(own string) string { return reference(c.own.Namespace, own) }

// gateType means nothing to the host's controllers, some of which act on a pod that has their readiness gate.
func gateType(own corev1.PodConditionType) corev1.PodConditionType {
	return corev1.PodConditionType(prefix + "gate-" + digest(string(own)))
}

// Secrets are the names of those that a pod uses.
func Secrets(pod *corev1.Pod) []string { return visited(pod, podutil.VisitPodSecretNames) }

// ConfigMaps are the names of those that a pod uses.
func ConfigMaps(pod *corev1.Pod) []string { return visited(pod, podutil.VisitPodConfigmapNames) }

func visited(pod *corev1.Pod, visit func(*corev1.Pod, podutil.Visitor) bool) []string {
	names := sets.New[string]()
	visit(pod, func(name string) bool {
		if len(validation.IsDNS1123Subdomain(name)) == 0 { // A pod may name what cannot exist.
			names.Insert(name)
		}
		return true
	})
	return sets.List(names)
}
