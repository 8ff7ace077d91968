package hostview

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// A host is what there is, for any stack.
type host struct {
	nodes    corev1.NodeList
	storage  storagev1.StorageClassList
	runtimes nodev1.RuntimeClassList
	ranges   networkingv1.ServiceCIDRList
}

// publicLabels are those of a node that say nothing of who else uses it.
var publicLabels = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	corev1.LabelTopologyRegion, corev1.LabelTopologyZone, corev1.LabelInstanceTypeStable,
}

var publicConditions = []corev1.NodeConditionType{
	corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
}

// viewOf is built from a list of what may pass. It shares memory with the host.
func viewOf(h *host, terms Terms) translate.View {
	view := translate.View{
		PodSecurity: terms.Render.PodSecurity(terms.Spec), ServiceTypes: serverconfig.ServiceTypes(terms.Spec),
		Imports: terms.Imports, Exports: workload.Exports(terms.Spec),
	}
	for i := range h.nodes.Items {
		if node := &h.nodes.Items[i]; usable(node, terms.Spec) {
			view.Nodes = append(view.Nodes, nodeOf(node, terms.Spec, view.Exposes(corev1.ServiceTypeNodePort)))
		}
	}
	quota, _ := serverconfig.HostQuota(terms.Spec) // Preflight has refused its faults.
	for i := range h.storage.Items {
		if class := &h.storage.Items[i]; !rulesOut(quota, class.Name) {
			view.StorageClasses = append(view.StorageClasses, storageClassOf(class))
		}
	}
	for i := range h.runtimes.Items {
		if class := &h.runtimes.Items[i]; slices.Contains(terms.RuntimeClasses, class.Name) {
			view.RuntimeClasses = append(view.RuntimeClasses, nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Handler: class.Handler, Overhead: class.Overhead})
		}
	}
	for i := range h.ranges.Items {
		view.ServiceCIDRs = append(view.ServiceCIDRs, h.ranges.Items[i].Spec.CIDRs...)
	}
	slices.Sort(view.ServiceCIDRs)
	slices.SortFunc(view.Nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(view.StorageClasses, func(a, b storagev1.StorageClass) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(view.RuntimeClasses, func(a, b nodev1.RuntimeClass) int { return strings.Compare(a.Name, b.Name) })
	return view
}

func tellsState(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, translate.ConditionTaints)
}

// usable passes a node that is merely cordoned or unwell.
func usable(node *corev1.Node, spec v1alpha1.HostWorkloads) bool {
	return labels.ValidatedSetSelector(spec.NodeSelector).Matches(labels.Set(node.Labels)) && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !tellsState(taint) &&
			!schedulinghelpers.TolerationsTolerateTaint(klog.Background(), spec.Tolerations, &taint, true)
	})
}

func nodeOf(node *corev1.Node, spec v1alpha1.HostWorkloads, hasPorts bool) corev1.Node {
	info := node.Status.NodeInfo
	shown := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels.Merge(spec.NodeSelector, nil)},
		Spec:       corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable},
		Status: corev1.NodeStatus{
			Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable, DeclaredFeatures: node.Status.DeclaredFeatures,
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: info.KubeletVersion, ContainerRuntimeVersion: info.ContainerRuntimeVersion,
				OperatingSystem: info.OperatingSystem, OSImage: info.OSImage, KernelVersion: info.KernelVersion, Architecture: info.Architecture,
			},
		},
	}
	for _, key := range publicLabels {
		if value, ok := node.Labels[key]; ok {
			shown.Labels[key] = value
		}
	}
	for _, taint := range node.Spec.Taints {
		if tellsState(taint) {
			shown.Spec.Taints = append(shown.Spec.Taints, taint)
		}
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeHostName || address.Type == corev1.NodeExternalIP && hasPorts {
			shown.Status.Addresses = append(shown.Status.Addresses, address)
		}
	}
	for _, condition := range node.Status.Conditions {
		if slices.Contains(publicConditions, condition.Type) {
			since := condition.LastTransitionTime
			shown.Status.Conditions = append(shown.Status.Conditions,
				corev1.NodeCondition{Type: condition.Type, Status: condition.Status, Reason: condition.Reason, LastTransitionTime: since, LastHeartbeatTime: since})
		}
	}
	return shown
}

func rulesOut(quota corev1.ResourceList, class string) bool {
	return slices.ContainsFunc([]corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}, func(name corev1.ResourceName) bool {
		amount, named := quota[corev1.ResourceName(class)+".storageclass.storage.k8s.io/"+name]
		return named && amount.IsZero()
	})
}

// storageClassOf leaves out the parameters, which may name the host's Secrets and servers.
func storageClassOf(class *storagev1.StorageClass) storagev1.StorageClass {
	shown := storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Provisioner: class.Provisioner,
		ReclaimPolicy: class.ReclaimPolicy, AllowVolumeExpansion: class.AllowVolumeExpansion, VolumeBindingMode: class.VolumeBindingMode,
	}
	if storageutil.IsDefaultAnnotation(class.ObjectMeta) {
		shown.Annotations = map[string]string{storageutil.IsDefaultStorageClassAnnotation: "true"}
	}
	return shown
}
