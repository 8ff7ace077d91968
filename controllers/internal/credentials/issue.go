package credentials

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/operation"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd/dataid"
	"apistack.dev/apistack/internal/programs/installation"
	"apistack.dev/apistack/internal/render/workload"
)

// profile suits every server that runs, or that a rollback would return to. With no revision to go by, it keeps what
// the credentials hold, so that they are renewed whatever else is wrong.
func (s *Subject) profile(current pki.Credentials) (profile pki.Profile) {
	switch {
	case s.Target == nil:
		profile = s.State.Keyring.AsIssued(s.Render.Profile(), current)
	case s.OnTrial(s.Target.Name):
		profile = s.Render.Profile(s.LastGood(), s.Target)
	default:
		profile = s.Render.Profile(s.Target)
	}
	for _, address := range s.Addresses {
		profile.SANs = append(profile.SANs, address.Host)
	}
	if s.APIService != nil {
		profile.SANs = append(profile.SANs, s.APIService.Spec.ClusterIP)
	}
	if public, ok := s.PublicAddress(); ok {
		profile.PublicServer = public.URL()
	}
	profile.SharedEtcd = s.sharesEtcd()
	return profile
}

// sharesEtcd says whether the stack has no etcd of its own, and is not about to.
func (s *Subject) sharesEtcd() bool {
	st := s.State
	return st.Etcd.Size == 0 && st.WantedLocation().Store != "" && (!st.Started() || !st.UsesOwnEtcd())
}

// Issue decides on the credentials: it makes anew those that are missing, wrong or due for renewal.
func (s *Subject) Issue(context.Context) error {
	current := s.Render.Credentials(s.Secrets)
	if s.Target == nil && current.APIServer == nil {
		return s.Stop(nil) // Nothing runs, and nothing is to.
	}
	// Keys may have expired while no rotation could run.
	steps, err := s.State.Keyring.Recover(s.Now)
	if s.announce(steps); err != nil {
		return err
	}
	s.Issued, err = s.State.Keyring.Issue(s.profile(current), current, s.Now)
	if errors.Is(err, pki.ErrOutdatedKeyring) {
		return outcome.Stalled(v1alpha1.ReasonKeysLost, "Secret %s is older than the keys that the stack is using; restore a later copy. "+
			"To go on with this one, and lose what newer keys have encrypted, delete Secret %s",
			s.Render.KeysSecretName(), s.Render.PKISecretName(workload.APIServer))
	} else if err != nil {
		return err
	}
	if mark := s.State.Data.Mark; mark.ID != "" {
		s.Issued.APIServer[dataid.FileName] = mark.Encode()
	}
	if file := s.Platform.Installation(); file != nil {
		s.Issued.APIServer[installation.FileName] = file
	}
	if current.APIServer == nil && !s.State.Started() && s.State.Restore == nil {
		s.State.PrunedTrust = s.extensionTrust() // The first servers of an empty stack publish these, and no others.
	}
	return nil
}

// Write stores what was issued. Pods read certificates again as they change.
func (s *Subject) Write(ctx context.Context) (err error) {
	if unused := s.Secrets[s.Render.PKISecretName(workload.Etcd)]; unused != nil && s.sharesEtcd() {
		err = s.Children.Remove(ctx, unused)
	}
	var outdated []*corev1.Pod
	for _, secret := range s.Render.CredentialSecrets(s.Issued.Credentials) {
		holder := workload.Component(secret.Labels[workload.ComponentLabel])
		changed, failure := s.ApplySecret(ctx, secret)
		if err = errors.Join(err, failure); changed && s.Secrets[s.Render.PKISecretName(holder)] != nil {
			outdated = append(outdated, s.Pods[holder]...)
		}
	}
	if err != nil {
		return err
	}
	pods.Refresh(ctx, s.Client, s.Now, outdated...)

	if len(s.Issued.Renewed) > 0 {
		s.Event(corev1.EventTypeNormal, v1alpha1.ReasonRenewed, "issued new certificates: "+strings.Join(s.Issued.Renewed, ", "))
	}
	s.RunAgainBy(s.Issued.RenewAt)
	s.Status.KubeconfigSecretName, s.Status.Certificates = s.Render.KubeconfigSecretName(), nil
	if s.ReportCertificates(s.Issued.Certificates...); s.Target != nil {
		s.ReportCertificates(s.Target.Config.Serving...)
	}
	if s.Generation != s.Reported.ObservedGeneration || !s.State.Sleep.WokenAt.IsZero() {
		s.State.RewriteFailure = "" // A change or a wake is worth another try.
	}
	if s.LastGood() != nil && len(s.State.Keyring.Stale()) > 0 && s.State.RewriteFailure == "" {
		s.NeedServers(operation.Rotation)
	}
	return nil
}

// WriteKubeconfigs keeps the Secrets of spec.kubeconfigs, and removes those that are no longer listed.
func (s *Subject) WriteKubeconfigs(ctx context.Context) (err error) {
	for i, identity := range s.State.Keyring.Policy.Kubeconfigs {
		var failure error = outcome.Stalled(v1alpha1.ReasonNameTaken, "%q is the name of one of the stack's own Secrets", identity.SecretName)
		if !s.Render.Reserves(identity.SecretName) {
			_, failure = s.ApplySecret(ctx, s.Render.KubeconfigSecret(identity, s.Issued.Kubeconfigs[identity.SecretName]))
		}
		err = errors.Join(err, outcome.InField(fmt.Sprintf("spec.kubeconfigs[%d].secretName", i), failure))
	}
	for name, secret := range s.Secrets {
		if _, listed := s.Issued.Kubeconfigs[name]; !listed && secret.Labels[workload.KubeconfigLabel] != "" {
			err = errors.Join(err, s.Children.Remove(ctx, secret))
		}
	}
	return err
}

// Destroy deletes the keys, and all that was made from them.
func (s *Subject) Destroy(ctx context.Context) (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		err = errors.Join(err, s.Children.Remove(ctx, s.Secrets[name]))
	}
	return err
}
