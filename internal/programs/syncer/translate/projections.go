package translate

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func (c *podCopy) projection(path *field.Path, own corev1.VolumeProjection) (hosted corev1.VolumeProjection) {
	switch {
	case own.ConfigMap != nil:
		hosted.ConfigMap = own.ConfigMap
		hosted.ConfigMap.Name = c.name(own.ConfigMap.Name)
	case own.Secret != nil:
		hosted.Secret = own.Secret
		hosted.Secret.Name = c.name(own.Secret.Name)
	case own.DownwardAPI != nil:
		hosted.DownwardAPI = own.DownwardAPI
		c.downwardFiles(own.DownwardAPI.Items)
	case own.ServiceAccountToken != nil:
		hosted.Secret = c.credentials(TokensName, corev1.KeyToPath{Key: TokenKey(c.tokens), Path: own.ServiceAccountToken.Path})
		c.tokens++
	case own.ClusterTrustBundle != nil:
		hosted.Secret = c.credentials(CertificatesName, corev1.KeyToPath{Key: CertificateKey(c.certificates, TrustBundle), Path: own.ClusterTrustBundle.Path})
		c.certificates++
	case own.PodCertificate != nil:
		hosted.Secret = c.credentials(CertificatesName,
			corev1.KeyToPath{Key: CertificateKey(c.certificates, CredentialBundle), Path: own.PodCertificate.CredentialBundlePath},
			corev1.KeyToPath{Key: CertificateKey(c.certificates, PrivateKey), Path: own.PodCertificate.KeyPath},
			corev1.KeyToPath{Key: CertificateKey(c.certificates, Chain), Path: own.PodCertificate.CertificateChainPath})
		c.certificates++
	default:
		c.forbid(path, "on a shared host, a source is one of clusterTrustBundle, configMap, downwardAPI, podCertificate, secret and serviceAccountToken")
	}
	return hosted
}

// credentials mounts, from a Secret that the syncer keeps, files that a kubelet would make itself.
func (c *podCopy) credentials(name func(namespace, pod string) string, files ...corev1.KeyToPath) *corev1.SecretProjection {
	files = slices.DeleteFunc(files, func(file corev1.KeyToPath) bool { return file.Path == "" })
	if security := c.own.Spec.SecurityContext; security != nil && security.FSGroup != nil {
		for i := range files {
			files[i].Mode = new(int32(0o600)) // The kubelet then lets the group read it.
		}
	}
	return &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name(c.own.Namespace, c.own.Name)}, Items: files}
}

func projections(pod *corev1.Pod) (sources []corev1.VolumeProjection) {
	for _, volume := range pod.Spec.Volumes {
		sources = append(sources, ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources...)
	}
	return sources
}

// Tokens are those that a pod mounts. Each has the TokenKey of its index.
func Tokens(pod *corev1.Pod) (tokens []*corev1.ServiceAccountTokenProjection) {
	for _, source := range projections(pod) {
		if source.ServiceAccountToken != nil {
			tokens = append(tokens, source.ServiceAccountToken)
		}
	}
	return tokens
}

// TokenKey is a key of the Secret that TokensName names.
func TokenKey(index int) string { return "token-" + strconv.Itoa(index) }

// Certificates are the trust bundles and pod certificates that a pod mounts. Each has the CertificateKeys of its index.
func Certificates(pod *corev1.Pod) []corev1.VolumeProjection {
	return slices.DeleteFunc(projections(pod), func(source corev1.VolumeProjection) bool {
		return source.ClusterTrustBundle == nil && source.PodCertificate == nil
	})
}

// The parts that a pod mounts of its Certificates.
const (
	TrustBundle      = "trust-bundle"
	CredentialBundle = "credential-bundle"
	PrivateKey       = "private-key"
	Chain            = "chain"
)

// CertificateKey is a key of the Secret that CertificatesName names.
func CertificateKey(index int, part string) string { return part + "-" + strconv.Itoa(index) }
