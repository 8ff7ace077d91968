package syncer

import (
	"context"
	"encoding/pem"
	"errors"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// collectBundles writes the anchors of the tenant's ClusterTrustBundles that a source selects. If a required one has gone,
// the file stays as it was.
func (s *syncer) collectBundles(ctx context.Context, source *corev1.ClusterTrustBundleProjection, f files) error {
	if !s.serves(&certificatesv1.ClusterTrustBundle{}) {
		return unavailable{errors.New("a trust bundle needs certificates.k8s.io/v1, with clustertrustbundles")}
	}
	var all certificatesv1.ClusterTrustBundleList
	selector, err := metav1.LabelSelectorAsSelector(source.LabelSelector)
	if err = errors.Join(err, s.tenant.List(ctx, &all, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	anchors := sets.New[string]()
	for i := range all.Items {
		bundle := &all.Items[i]
		if ptr.Equal(source.Name, &bundle.Name) || ptr.Equal(source.SignerName, &bundle.Spec.SignerName) && selector.Matches(labels.Set(bundle.Labels)) {
			for block, rest := pem.Decode([]byte(bundle.Spec.TrustBundle)); block != nil; block, rest = pem.Decode(rest) {
				anchors.Insert(string(pem.EncodeToMemory(block)))
			}
		}
	}
	if len(anchors) == 0 && !ptr.Deref(source.Optional, false) {
		return unavailable{errors.New("no ClusterTrustBundle matches the source of " + source.Path)}
	}
	f.set(translate.TrustBundle, []byte(strings.Join(sets.List(anchors), "")))
	return nil
}

func (s *syncer) usersOfBundles(ctx context.Context, _ *certificatesv1.ClusterTrustBundle) []client.ObjectKey {
	return s.tenantPods(ctx, client.MatchingFields{byCertificates: "some"})
}
