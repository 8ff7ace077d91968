package syncer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

const (
	// digestAnnotation and askedAnnotation are on a policy's ConfigMap, of which only the metadata is cached.
	digestAnnotation, askedAnnotation = "apistack.dev/digest", "apistack.dev/asked-at"
	// operatorPatience is how long a policy may wait for the operator before the tenant is told.
	operatorPatience = 30 * time.Second
)

// syncPolicy hands a NetworkPolicy to the operator.
func (s *syncer) syncPolicy(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	stored, hostErr := s.configMaps().read(ctx, s.host, client.ObjectKey{Namespace: s.Namespace, Name: translate.PolicyName(req.Namespace, req.Name)})
	own, err := get[networkingv1.NetworkPolicy](ctx, s.tenant, req.NamespacedName)
	var namespaces corev1.NamespaceList
	switch err = errors.Join(hostErr, err, s.tenant.List(ctx, &namespaces, client.UnsafeDisableDeepCopy)); {
	case err != nil || own == nil && stored == nil:
		return ctrl.Result{}, err
	case own == nil:
		return ctrl.Result{}, s.host.remove(ctx, stored)
	}
	var api netip.Addr
	if imported := s.view(ctx).Import(translate.API); imported != nil {
		api, _ = netip.ParseAddr(imported.ClusterIP) // No range holds the zero value.
	}
	wish, err := s.NetworkPolicy(own, namespaces.Items, api)
	if err != nil {
		return outcome(s.refusal(own, err), err)
	}
	digest := fmt.Sprintf("%.16x", sha256.Sum256([]byte(translate.PolicyVersion(own)+wish.Data[translate.PolicyKey])))
	if stored == nil || stored.Annotations[digestAnnotation] != digest {
		wish.Annotations[digestAnnotation], wish.Annotations[askedAnnotation] = digest, time.Now().UTC().Format(time.RFC3339)
		err = s.put(ctx, wish, stored != nil)
		return outcome(s.refusal(own, err), err)
	}
	if s.isCutShort(ctx, own) {
		s.warn(own, translate.Refused, "The host's policy would be too large, so the later rules allow nothing. Use fewer rules and blocks, or several policies.")
	}
	if !slices.ContainsFunc(own.Spec.PolicyTypes, func(direction networkingv1.PolicyType) bool { return !s.inForce(ctx, own, direction) }) {
		return ctrl.Result{}, nil
	}
	if asked, err := time.Parse(time.RFC3339, stored.Annotations[askedAnnotation]); err != nil || time.Since(asked) >= operatorPatience {
		s.warn(own, "NotEnforced", "The host's operator has not taken this policy up. It does not hold for pods that were running before it.")
	}
	return ctrl.Result{RequeueAfter: operatorPatience}, nil
}

func hostPolicy() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: translate.PolicyKind}}
}

// inForce says whether the host allows what a policy does.
func (s *syncer) inForce(ctx context.Context, own *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) bool {
	return s.marksOfEnforced(ctx, own, direction)[translate.PolicyVersionAnnotation] == translate.PolicyVersion(own)
}

func (s *syncer) isCutShort(ctx context.Context, own *networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(own.Spec.PolicyTypes, func(direction networkingv1.PolicyType) bool {
		return s.marksOfEnforced(ctx, own, direction)[translate.CutShortAnnotation] != ""
	})
}

// marksOfEnforced are the annotations of what the operator has made of a policy, if anything.
func (s *syncer) marksOfEnforced(ctx context.Context, own *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) map[string]string {
	made, name := hostPolicy(), translate.EnforcedName(translate.PolicyName(own.Namespace, own.Name), direction)
	_ = s.host.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, made) // A cache fails only for want of it.
	return made.Annotations
}
