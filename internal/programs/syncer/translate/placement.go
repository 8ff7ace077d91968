package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// place passes on the tenant's wishes, within the nodes that the stack's owner allows. Priority and tolerations are
// not the tenant's to choose.
func (c *podCopy) place(own *corev1.PodSpec) {
	spec := &c.hosted.Spec
	spec.NodeSelector, spec.Tolerations = labels.Merge(own.NodeSelector, c.NodeSelector), c.Tolerations
	if node, ok := own.NodeSelector[corev1.LabelHostname]; ok {
		c.checkNodes(specPath.Child("nodeSelector"), node)
	}

	affinity := ptr.Deref(own.Affinity, corev1.Affinity{})
	spec.Affinity = &affinity
	c.nodeAffinity(ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}))
	if own.NodeName != "" {
		c.checkNodes(specPath.Child("nodeName"), own.NodeName)
	}
	if c.Host.Privileged() && c.Host.Node(own.NodeName) != nil {
		spec.NodeName = own.NodeName
	} else if own.NodeName != "" {
		// As nodeName, it would bypass the scheduler, and with that the host's taints.
		affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{own.NodeName}}},
		}}}}
	}
	if near := affinity.PodAffinity; near != nil {
		c.podAffinity(near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if apart := affinity.PodAntiAffinity; apart != nil {
		c.podAffinity(apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for _, spread := range own.TopologySpreadConstraints {
		// The stack has already merged matchLabelKeys into the selector.
		spread.LabelSelector, spread.MatchLabelKeys = selectorIn([]string{c.own.Namespace}, spread.LabelSelector), nil
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, spread)
	}
}

func (c *podCopy) checkNodes(path *field.Path, names ...string) {
	for _, name := range names {
		if c.HasNode == nil || !c.HasNode(name) {
			c.forbid(path, "%q is not a node of this cluster", name)
		}
	}
}

func (c *podCopy) nodeAffinity(affinity corev1.NodeAffinity) {
	terms := slices.Clone(ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms)
	for _, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.Preference)
	}
	for _, term := range terms {
		for _, wish := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if (wish.Key == corev1.LabelHostname || wish.Key == metav1.ObjectNameField) && wish.Operator == corev1.NodeSelectorOpIn {
				c.checkNodes(specPath.Child("affinity", "nodeAffinity"), wish.Values...)
			}
		}
	}
}

// podAffinity keeps terms to the stack's own pods, which are all in one namespace of the host.
func (c *podCopy) podAffinity(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	translate := func(term *corev1.PodAffinityTerm) {
		namespaces := term.Namespaces
		if selector := term.NamespaceSelector; selector != nil {
			c.forbidIf(len(selector.MatchLabels)+len(selector.MatchExpressions) > 0, specPath.Child("affinity", "namespaceSelector"))
			namespaces = nil
		} else if len(namespaces) == 0 {
			namespaces = []string{c.own.Namespace}
		}
		*term = corev1.PodAffinityTerm{TopologyKey: term.TopologyKey, LabelSelector: selectorIn(namespaces, term.LabelSelector)}
	}
	for i := range required {
		translate(&required[i])
	}
	for i := range preferred {
		translate(&preferred[i].PodAffinityTerm)
	}
}

// selectorIn selects the copies of what a selector selects in some of the tenant's namespaces, or without any, in all.
func selectorIn(namespaces []string, own *metav1.LabelSelector) *metav1.LabelSelector {
	if own == nil {
		return nil
	}
	hosted := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range own.MatchLabels {
		hosted.MatchLabels[labelKey(key)] = value
	}
	for _, expression := range own.MatchExpressions {
		expression.Key = labelKey(expression.Key)
		hosted.MatchExpressions = append(hosted.MatchExpressions, expression)
	}
	if len(namespaces) > 0 {
		hosted.MatchExpressions = append(hosted.MatchExpressions, metav1.LabelSelectorRequirement{Key: namespaceLabel, Operator: metav1.LabelSelectorOpIn, Values: namespaces})
	}
	return hosted
}
