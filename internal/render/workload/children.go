package workload

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/render/patch"
)

// A Manifest is the apply configuration of a child.
type Manifest interface {
	runtime.ApplyConfiguration
	GetKind() *string
	GetName() *string
	GetNamespace() *string
}

// Children lists what the operator keeps for a stack that is awake and settled, with its patches. It leaves out
// Secrets, and what depends on the installation or the cluster: the servers' NetworkPolicy, and in mode Host the view, and
// the policies for node ports and imported Services.
func (s Stack) Children(rollout Rollout, settings Settings) ([]Manifest, error) {
	p := newPatcher(rollout.Revision)
	return s.children(p, rollout, settings), p.err
}

func (s Stack) children(p *patcher, rollout Rollout, settings Settings) []Manifest {
	all := []Manifest{
		patched(p, s.APIServerDeployment(rollout)), patched(p, s.ControllersDeployment(rollout)),
		patched(p, s.APIServerService(rollout.Backend, settings.Expose.Service)),
	}
	if rollout.Revision.Config.Host != nil {
		spec := HostSpec(rollout.Revision, settings)
		all = slices.Concat(all, []Manifest{patched(p, s.SyncerDeployment(rollout)), patched(p, s.SyncerService())}, s.HostChildren(spec, settings.AllowedEgress, nil))
		for _, alias := range s.ExportServices(spec) {
			all = append(all, alias)
		}
	}
	if budget := s.APIServerBudget(); budget != nil {
		all = append(all, patched(p, budget))
	}
	if ingress := s.Ingress(settings.Expose); ingress != nil {
		all = append(all, ingress)
	}
	if route := s.TLSRoute(settings.Expose); route != nil {
		all = append(all, route)
	}
	if rollout.Backend.Range == "" {
		all = append(all, s.etcdChildren(p, settings.Dedicated(), rollout.Revision.EtcdSettings(settings.Dedicated()))...)
	}
	return all
}

func (s Stack) etcdChildren(p *patcher, spec v1alpha1.DedicatedStorage, settings EtcdSettings) []Manifest {
	members, size := int(ptr.Deref(spec.Members, 1)), VolumeSize(spec)
	settings.Quota = EtcdQuota(size.Value())

	all := []Manifest{s.EtcdSize(members), patched(p, s.EtcdService())}
	if members > 1 {
		all = append(all, ForMembers(patched(p, s.DisruptionBudget(Etcd)), members))
	}
	for i := range members {
		all = append(all, patched(p, s.MemberStatefulSet(i, settings)))
		if members > 1 {
			all = append(all, patched(p, s.MemberService(i)))
		}
		if !settings.Ephemeral {
			all = append(all, s.Claim(i, size, spec.StorageClassName))
		}
	}
	return all
}

// A patcher applies a revision's patches to one child after another. err is the first failure.
type patcher struct {
	patches []v1alpha1.Patch
	matched sets.Set[int]
	err     error
}

func newPatcher(revision *Revision) *patcher {
	return &patcher{patches: revision.Patches, matched: sets.New[int]()}
}

// patched returns a child with the patches, or as it is after a failure.
func patched[T any](p *patcher, child *T) *T {
	result, matched, err := patch.Apply(p.patches, child)
	if p.err = cmp.Or(p.err, err); p.err != nil {
		return child
	}
	p.matched.Insert(matched...)
	return result
}
