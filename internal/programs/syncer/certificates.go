package syncer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// The parts of a pod certificate that no pod mounts: the key that is waiting to be signed, and when to make the next.
const nextKey, refreshAt = "next-key", "refresh-at"

// An unavailable error says why a pod cannot have one of its files yet. The host's kubelet waits for it.
type unavailable struct{ error }

// ensureCertificates keeps a pod's trust bundles and certificates in a Secret on the host. It returns the time until
// the next is due, or 0.
func (s *syncer) ensureCertificates(ctx context.Context, own *corev1.Pod) (dueIn time.Duration, _ error) {
	sources := translate.Certificates(own)
	if len(sources) == 0 || ended(own) {
		return 0, nil
	}
	wanted := &corev1.Secret{ObjectMeta: s.Meta("Pod", own), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
	wanted.Name = translate.CertificatesName(own.Namespace, own.Name)
	stored, err := get[corev1.Secret](ctx, s.host.live, client.ObjectKeyFromObject(wanted))
	if err != nil {
		return 0, err
	}
	current := stored != nil && isCopy(stored, own)
	if current {
		maps.Copy(wanted.Data, stored.Data)
	}
	for i, source := range sources {
		var wait time.Duration
		if files := (files{wanted.Data, i}); source.PodCertificate != nil {
			wait, err = s.advanceCertificate(ctx, own, source.PodCertificate, files)
		} else {
			err = s.collectBundles(ctx, source.ClusterTrustBundle, files)
		}
		if _, waiting := errors.AsType[unavailable](err); waiting || isRefused(err) {
			s.warn(own, "FailedMount", err.Error())
			wait = time.Minute
		} else if err != nil {
			return 0, err
		}
		dueIn = soonest(dueIn, wait)
	}
	switch {
	case stored == nil:
		return dueIn, s.host.Create(ctx, wanted)
	case current && maps.EqualFunc(stored.Data, wanted.Data, slices.Equal):
		return dueIn, nil
	}
	wanted.ResourceVersion = stored.ResourceVersion // A key that another syncer has stored may be being signed.
	return dueIn, s.host.Update(ctx, wanted)
}

// files are those of one source, in the data of a Secret.
type files struct {
	data  map[string][]byte
	index int
}

func (f files) get(part string) []byte { return f.data[translate.CertificateKey(f.index, part)] }

func (f files) set(part string, content []byte) {
	f.data[translate.CertificateKey(f.index, part)] = content
}

// advanceCertificate takes one step: it makes a key, asks for a certificate, or puts that in place. A key is stored
// before it is used, and each step brings about another pass.
func (s *syncer) advanceCertificate(ctx context.Context, own *corev1.Pod, source *corev1.PodCertificateProjection, f files) (dueIn time.Duration, _ error) {
	if !s.serves(&certificatesv1.PodCertificateRequest{}) {
		return 0, unavailable{errors.New("a pod certificate needs certificates.k8s.io/v1, with podcertificaterequests")}
	}
	key := f.get(nextKey)
	if due, err := time.Parse(time.RFC3339, string(f.get(refreshAt))); err == nil && time.Now().Before(due) {
		return time.Until(due), nil
	} else if len(key) == 0 {
		key, err = newKey(source.KeyType)
		f.set(nextKey, key)
		return 0, err
	}
	name := client.ObjectKey{Namespace: own.Namespace, Name: fmt.Sprintf("req-%.16x", sha256.Sum256(key))}
	request, err := get[certificatesv1.PodCertificateRequest](ctx, s.tenant, name)
	switch {
	case err != nil || own.Spec.NodeName == "":
		return 0, err
	case request == nil:
		return 0, s.requestCertificate(ctx, own, source, name, key)
	case meta.IsStatusConditionTrue(request.Status.Conditions, certificatesv1.PodCertificateRequestConditionTypeIssued) && request.Status.BeginRefreshAt != nil:
		chain := []byte(request.Status.CertificateChain)
		f.set(translate.PrivateKey, key)
		f.set(translate.Chain, chain)
		f.set(translate.CredentialBundle, slices.Concat(key, chain))
		f.set(refreshAt, []byte(request.Status.BeginRefreshAt.UTC().Format(time.RFC3339)))
		f.set(nextKey, nil)
	case len(request.Status.Conditions) > 0:
		// The stack clears such a request away in time, and it is then made again.
		verdict := request.Status.Conditions[0]
		return 0, unavailable{fmt.Errorf("PodCertificateRequest %s is %s: %s: %s", name.Name, verdict.Type, verdict.Reason, verdict.Message)}
	}
	return 0, nil
}

func (s *syncer) requestCertificate(ctx context.Context, own *corev1.Pod, source *corev1.PodCertificateProjection, name client.ObjectKey, key []byte) error {
	var node corev1.Node
	var account corev1.ServiceAccount
	proof, err := proofOf(key)
	err = errors.Join(err, s.tenant.Get(ctx, client.ObjectKey{Name: own.Spec.NodeName}, &node),
		s.tenant.live.Get(ctx, client.ObjectKey{Namespace: own.Namespace, Name: own.Spec.ServiceAccountName}, &account))
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(s.tenant.Create(ctx, &certificatesv1.PodCertificateRequest{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: name.Namespace, Name: name.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: own.Name, UID: own.UID}},
		},
		Spec: certificatesv1.PodCertificateRequestSpec{
			PodName: own.Name, PodUID: own.UID, ServiceAccountName: account.Name, ServiceAccountUID: account.UID, NodeName: types.NodeName(node.Name), NodeUID: node.UID,
			SignerName: source.SignerName, MaxExpirationSeconds: source.MaxExpirationSeconds, UnverifiedUserAnnotations: source.UserAnnotations, StubPKCS10Request: proof,
		},
	}))
}

func podOfRequest(_ context.Context, request *certificatesv1.PodCertificateRequest) []client.ObjectKey {
	return []client.ObjectKey{{Namespace: request.Namespace, Name: request.Spec.PodName}}
}
