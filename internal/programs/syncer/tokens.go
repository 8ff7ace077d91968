package syncer

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

const (
	// refreshAnnotation and nodeAnnotation are on a Secret of tokens.
	refreshAnnotation, nodeAnnotation = "apistack.dev/refresh-at", "apistack.dev/node"
	// longestRefresh is within a kubelet's, on which the rotation of the signing key counts.
	longestRefresh = 12 * time.Hour
)

// ensureTokens keeps a pod's service-account tokens in a Secret on the host, and replaces them at half their life, or
// once they can name the pod's node. It returns the time until then, or 0 if the pod has none.
func (s *syncer) ensureTokens(ctx context.Context, own *corev1.Pod) (time.Duration, error) {
	wanted := translate.Tokens(own)
	if len(wanted) == 0 || ended(own) {
		return 0, nil
	}
	key := client.ObjectKey{Namespace: s.Namespace, Name: translate.TokensName(own.Namespace, own.Name)}
	stored, err := s.secrets().read(ctx, s.host, key)
	if err != nil {
		return 0, err
	}
	if stored != nil && isCopy(stored, own) && stored.Annotations[nodeAnnotation] == own.Spec.NodeName {
		if at, err := time.Parse(time.RFC3339, stored.Annotations[refreshAnnotation]); err == nil && time.Now().Before(at) {
			return time.Until(at), nil
		}
	}

	secret := &corev1.Secret{ObjectMeta: s.Meta("Pod", own), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
	refreshIn := longestRefresh
	for i, projection := range wanted {
		token, err := s.requestToken(ctx, own, projection)
		if err != nil {
			return 0, fmt.Errorf("getting a token of service account %s: %w", own.Spec.ServiceAccountName, err)
		}
		secret.Data[translate.TokenKey(i)], refreshIn = []byte(token.Token), min(refreshIn, time.Until(token.ExpirationTimestamp.Time)/2)
	}
	refreshIn = max(refreshIn, refusalPause) // The clocks may differ.
	secret.Name, secret.Annotations[refreshAnnotation] = key.Name, time.Now().Add(refreshIn).UTC().Format(time.RFC3339)
	secret.Annotations[nodeAnnotation] = own.Spec.NodeName
	return refreshIn, s.put(ctx, secret, stored != nil)
}

// requestToken binds the token to the pod, so that it ends with that.
func (s *syncer) requestToken(ctx context.Context, own *corev1.Pod, wanted *corev1.ServiceAccountTokenProjection) (authenticationv1.TokenRequestStatus, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: wanted.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: own.Name, UID: own.UID},
	}}
	if wanted.Audience != "" {
		request.Spec.Audiences = []string{wanted.Audience}
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: own.Namespace, Name: own.Spec.ServiceAccountName}}
	err := s.tenant.SubResource("token").Create(ctx, account, request)
	return request.Status, err
}
