package translate

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Claim returns the copy of a claim, and a *Refusal if that must not be created.
func (t Translator) Claim(own *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	spec := own.Spec.DeepCopy()
	// Each of these could pick a volume that holds another's data.
	var r Refusal
	r.forbidIf(spec.VolumeName != "" && spec.VolumeName != VolumeName(own), specPath.Child("volumeName"))
	r.forbidIf(spec.Selector != nil, specPath.Child("selector"))
	r.forbidIf(spec.DataSource != nil || spec.DataSourceRef != nil, specPath.Child("dataSource"))
	if class := spec.StorageClassName; class != nil && *class == "" {
		r.forbid(specPath.Child("storageClassName"), "name one of the host's classes, or leave the field out for its default")
	}
	return &corev1.PersistentVolumeClaim{ObjectMeta: t.Meta("PersistentVolumeClaim", own), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: spec.AccessModes, Resources: spec.Resources, StorageClassName: spec.StorageClassName, VolumeMode: spec.VolumeMode,
	}}, r.orNil()
}

// VolumeName is that of the PersistentVolume which the tenant sees for a claim.
func VolumeName(claim metav1.Object) string {
	return "pvc-" + digest(claim.GetNamespace()+"/"+claim.GetName())
}

// Volume stands for the host's, of which the syncer knows only what the claim tells. It is nil unless that is bound.
func Volume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if claim.Status.Phase != corev1.ClaimBound || claim.Spec.VolumeName != VolumeName(claim) {
		return nil
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: VolumeName(claim)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Status.Capacity, AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			StorageClassName: ptr.Deref(claim.Spec.StorageClassName, ""), PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "host.apistack.dev", VolumeHandle: VolumeName(claim)}},
		},
	}
}
