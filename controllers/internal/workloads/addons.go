package workloads

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/background"
	"apistack.dev/apistack/controllers/internal/operation"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/render/addons"
	"apistack.dev/apistack/internal/render/workload"
	"apistack.dev/apistack/internal/tenantapi/bootstrap"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// ApplyAddons keeps in the stack what machines need to join it and to work, and takes that away in other modes.
//
// Machines must be able to learn of a CA before it signs. The stack's own webhooks can refuse this, and then hold up that
// one rotation and no other.
func (s *Subject) ApplyAddons(ctx context.Context) error {
	err := s.applyAddons(ctx)
	if blocked, _ := outcome.Split(err); blocked != nil && !blocked.Stalled {
		return s.Unfinished(operation.Rollout, err)
	}
	s.CAUnpublished = err != nil && s.Target.Config.Nodes != nil
	return err
}

func (s *Subject) applyAddons(ctx context.Context) error {
	var manifests []byte
	wanted := background.Objects{
		Field: "spec.workloads", Failure: v1alpha1.ReasonAddonsFailed, Applied: &s.State.Addons,
		Apply: func(ctx context.Context, server string, identity *tls.Config) error {
			return bootstrap.ApplyOwn(ctx, server, identity, manifests)
		},
	}
	if s.Target.Config.Nodes != nil {
		if len(s.Addresses) == 0 {
			return nil // Status says that it is waiting for one.
		}
		cluster, err := s.describeCluster()
		if err != nil {
			return err
		}
		if manifests, err = cluster.Manifests(); err != nil {
			return err
		}
		s.Warn(cluster.Warnings()...)
		wanted.ID = workload.Digest(fmt.Append(nil, manifests, s.Backend.Identity))
	}
	return s.Addons.Keep(ctx, s.Scope, wanted)
}

func (s *Subject) describeCluster() (*addons.Cluster, error) {
	config := s.Target.Config
	public, ok := s.PublicAddress()
	if !ok {
		return nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "spec.certificates.serving: covers every address of the stack, and nodes trust only its own CA")
	}
	if overlap := config.Nodes.Overlap(public.Host); overlap != "" {
		return nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "spec.network: the range %s holds the stack's address %s, so nodes could not reach it", overlap, public.Host)
	}
	var since time.Time
	for _, progress := range s.State.Keyring.Progress(s.Now) {
		if progress.Name == pki.ClusterCARotation && progress.Step == v1alpha1.RotationOverlapping {
			since = s.State.ClientCA.Since
		}
	}
	return &addons.Cluster{
		Nodes: *config.Nodes, Spec: ptr.Deref(s.Settings().Workloads.Nodes, v1alpha1.NodeWorkloads{}),
		Domain: config.ClusterDomain, Host: public.Host, Port: public.Port, Image: s.Target.Image.Name, RenewerImage: s.Image.Name,
		CAs: s.Issued.APIServer[pki.CACert], Signers: workload.Digest([]byte(s.State.ClientCA.ID + s.State.TokenSigner.ID)),
		Issuer: nodereport.Authority(s.State.Keyring.ClientCA()), IssuerSince: since,
	}, nil
}
