package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

func (c *podCopy) volumes(volumes []corev1.Volume) []corev1.Volume {
	for i := range volumes {
		path, own, hosted := specPath.Child("volumes").Index(i), volumes[i].VolumeSource, corev1.VolumeSource{}
		switch {
		case own.EmptyDir != nil, own.Image != nil:
			hosted.EmptyDir, hosted.Image = own.EmptyDir, own.Image
		case own.ConfigMap != nil:
			hosted.ConfigMap = own.ConfigMap
			hosted.ConfigMap.Name = c.name(own.ConfigMap.Name)
		case own.Secret != nil:
			hosted.Secret = own.Secret
			hosted.Secret.SecretName = c.name(own.Secret.SecretName)
		case own.DownwardAPI != nil:
			hosted.DownwardAPI = own.DownwardAPI
			c.downwardFiles(own.DownwardAPI.Items)
		case own.Projected != nil:
			hosted.Projected = own.Projected
			for j, source := range own.Projected.Sources {
				hosted.Projected.Sources[j] = c.projection(path.Child("projected", "sources").Index(j), source)
			}
		case own.PersistentVolumeClaim != nil:
			hosted.PersistentVolumeClaim = own.PersistentVolumeClaim
			hosted.PersistentVolumeClaim.ClaimName = c.name(own.PersistentVolumeClaim.ClaimName)
		case own.Ephemeral != nil:
			// The stack's controllers make the claim.
			hosted.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.name(ephemeral.VolumeClaimName(c.own, &volumes[i]))}
		case own.HostPath != nil:
			hosted.HostPath = own.HostPath
			c.forbidIf(!c.Host.Privileged(), path.Child("hostPath"))
		default:
			c.forbid(path, "on a shared host, a volume is one of configMap, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected and secret")
		}
		volumes[i].VolumeSource = hosted
	}
	return volumes
}

func (c *podCopy) downwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			c.downward(file.FieldRef)
		}
	}
}

func claims(pod *corev1.Pod) (names []string) {
	for i, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]))
		}
	}
	return names
}

// Secret returns the copy of a Secret. The host would fill one of type service-account-token with a token of its own.
func (t Translator) Secret(own *corev1.Secret) *corev1.Secret {
	hosted := &corev1.Secret{ObjectMeta: t.Meta("Secret", own), Type: corev1.SecretTypeOpaque, Data: own.Data}
	if slices.Contains([]corev1.SecretType{corev1.SecretTypeTLS, corev1.SecretTypeDockerConfigJson, corev1.SecretTypeDockercfg}, own.Type) {
		hosted.Type = own.Type
	}
	return hosted
}

// ConfigMap returns the copy of a ConfigMap.
func (t Translator) ConfigMap(own *corev1.ConfigMap) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: t.Meta("ConfigMap", own), Data: own.Data, BinaryData: own.BinaryData}
}
