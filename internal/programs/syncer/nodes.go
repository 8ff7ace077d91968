package syncer

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// syncNode keeps a Node for each of the host's that the stack may use, and for any other that still has one of its pods:
// the stack would collect a pod whose Node is missing.
func (s *syncer) syncNode(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var hosted, own corev1.PodList
	node, err := get[corev1.Node](ctx, s.tenant, req.NamespacedName)
	onNode := []client.ListOption{client.MatchingFields{byNode: req.Name}, client.Limit(1), client.UnsafeDisableDeepCopy}
	wanted := s.view(ctx).Node(req.Name)
	if wanted == nil {
		err = errors.Join(err, s.host.List(ctx, &hosted, onNode...), s.tenant.List(ctx, &own, onNode...))
	}
	switch {
	case err != nil:
	case node == nil && wanted != nil:
		err = client.IgnoreAlreadyExists(s.tenant.Create(ctx, standIn(wanted)))
	case node == nil && len(hosted.Items) > 0:
		err = client.IgnoreAlreadyExists(s.tenant.Create(ctx, standIn(unknownNode(req.Name))))
	case node == nil || node.Labels[nodereport.StandInLabel] == "":
	case wanted != nil:
		err = s.updateNode(ctx, node, standIn(wanted))
	case len(hosted.Items)+len(own.Items) == 0:
		err = s.tenant.remove(ctx, node)
	default:
		last := node.DeepCopy()
		last.Spec = corev1.NodeSpec{Unschedulable: true}
		err = s.updateNode(ctx, node, last)
	}
	return ctrl.Result{}, err
}

// updateNode leaves the labels and taints that the tenant has added.
func (s *syncer) updateNode(ctx context.Context, node, wanted *corev1.Node) error {
	err := update(ctx, s.tenant, node, func(node *corev1.Node) {
		node.Labels, node.Spec.Unschedulable = labels.Merge(node.Labels, wanted.Labels), wanted.Spec.Unschedulable
		// Among these is the one that admission gives every new node, for a controller that the stack does not run to take away.
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, translate.ConditionTaints) })
		node.Spec.Taints = append(node.Spec.Taints, wanted.Spec.Taints...)
	})
	if err != nil {
		return err
	}
	return updateStatus(ctx, s.tenant, node, func(node *corev1.Node) { node.Status = wanted.Status })
}

func standIn(node *corev1.Node) *corev1.Node {
	metav1.SetMetaDataLabel(&node.ObjectMeta, nodereport.StandInLabel, "true")
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = GatePort // The API server calls the syncer, whatever the node's addresses say.
	return node
}

// unknownNode is for one that the operator has yet to tell of.
func unknownNode(name string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "OnHost", LastTransitionTime: metav1.Now()}},
		},
	}
	if len(validation.IsValidLabelValue(name)) == 0 {
		node.Labels[corev1.LabelHostname] = name
	}
	return node
}

// hasNode says whether a pod may ask for a node by name.
func (s *syncer) hasNode(ctx context.Context, name string) bool {
	var pods corev1.PodList
	return s.view(ctx).Node(name) != nil ||
		s.host.List(ctx, &pods, client.MatchingFields{byNode: name}, client.Limit(1), client.UnsafeDisableDeepCopy) == nil && len(pods.Items) > 0
}

func nodeOf(_ context.Context, pod *corev1.Pod) []client.ObjectKey {
	return []client.ObjectKey{{Name: pod.Spec.NodeName}}
}
