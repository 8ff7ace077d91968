package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	policyv1ac "k8s.io/client-go/applyconfigurations/policy/v1"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/operation"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/render/workload"
)

// EnsureBudget keeps the API server's disruption budget.
func (s *Subject) EnsureBudget(ctx context.Context) error {
	if budget := s.Render.APIServerBudget(); budget != nil {
		return child.EnsurePatched(ctx, s.Children, budget, policyv1ac.ExtractPodDisruptionBudget)
	}
	return child.Drop[policyv1.PodDisruptionBudget](ctx, s.Children, s.Render.Name(workload.APIServer))
}

// Deploy keeps the Service and the Deployments on the Target.
func (s *Subject) Deploy(ctx context.Context) error {
	keys := s.State.Keyring
	rollout := workload.Rollout{
		Revision: s.Target, Trial: s.OnTrial(s.Target.Name), Backend: *cmp.Or(s.Standby, &s.Backend), Standby: s.Standby != nil,
		Switched: s.State.Switched(), Stamp: keys.Stamp(s.Now), Serial: keys.Serial, Tokens: keys.AcceptedTokens(),
	}
	service := child.EnsurePatched(ctx, s.Children, s.Render.APIServerService(s.Backend, s.State.Expose.Service), corev1ac.ExtractService)
	if !s.UnderWay(operation.Cutover) {
		// A port that is taken must not keep the stack from waking.
		return s.Unfinished(operation.Rollout, errors.Join(service, s.rollOut(ctx, rollout)))
	}
	// The old servers stay until they get no requests.
	if service == nil {
		_ = s.rollOut(ctx, rollout) // Servers that wait for the switch, and controllers that cannot write, are no news.
	}
	return service
}

// rollOut starts the API server before its clients, and records the revision as good once all run it.
func (s *Subject) rollOut(ctx context.Context, rollout workload.Rollout) error {
	deployment := s.Render.APIServerDeployment(rollout)
	if rollout.Standby {
		return s.roll(ctx, workload.APIServer, deployment)
	}
	if s.ScaledToZero() {
		// The controllers stop first: they would call again, and so wake the stack.
		if err := s.rollClients(ctx, rollout); err != nil && s.Deployments[workload.Controllers] != nil {
			return err
		}
		return s.roll(ctx, workload.APIServer, deployment)
	}
	apiServer := s.roll(ctx, workload.APIServer, deployment)
	// New controllers must not meet an old API server: it may be of an earlier version, or have caches of lost data.
	if len(s.ServingPods()) == 0 || s.hasOutdated(workload.APIServer, deployment) {
		return errors.Join(apiServer, outcome.Waiting(v1alpha1.ReasonProgressing, "waiting for the API server to serve revision %s", s.Target.Name))
	}
	if err := errors.Join(apiServer, s.rollClients(ctx, rollout)); err != nil {
		return err
	}
	s.promote()
	if s.readChain(ctx); rollout.Trial {
		return outcome.Waiting(v1alpha1.ReasonProgressing, "withdrawing what only the earlier revision needed")
	}
	return nil
}

// rollClients rolls the API server's own clients.
func (s *Subject) rollClients(ctx context.Context, rollout workload.Rollout) error {
	err := s.roll(ctx, workload.Controllers, s.Render.ControllersDeployment(rollout))
	if rollout.Revision.Config.Host != nil {
		err = errors.Join(err, s.roll(ctx, workload.Syncer, s.Render.SyncerDeployment(rollout)))
	}
	return err
}

// roll applies a Deployment, and returns nil once it has just the pods that it should, all ready.
func (s *Subject) roll(ctx context.Context, c workload.Component, want *appsv1ac.DeploymentApplyConfiguration) error {
	live, replicas := s.Deployments[c], *want.Spec.Replicas
	want, err := child.Patch(s.Children, want)
	if err != nil {
		return err
	}
	s.keepTemplate(want, live)
	changed, err := child.Apply(ctx, s.Children, want, live, appsv1ac.ExtractDeployment)
	if err != nil {
		return err
	}
	if trouble := s.Diagnose(ctx, c, s.Target.Name); trouble != nil {
		return trouble.Obstacle
	}
	if changed || !rolledOut(live, replicas) {
		return outcome.Waiting(v1alpha1.ReasonProgressing, "waiting for Deployment %s to roll out", *want.Name)
	}
	// An old server still answers on open connections while it drains, so its configuration is still in force.
	if len(s.Pods[c]) != int(replicas) || s.hasOutdated(c, want) {
		return outcome.Waiting(v1alpha1.ReasonProgressing, "waiting for the old pods of Deployment %s to drain", *want.Name)
	}
	return nil
}

func rolledOut(d *appsv1.Deployment, replicas int32) bool {
	return d.Status.ObservedGeneration == d.Generation &&
		d.Status.Replicas == replicas && d.Status.UpdatedReplicas == replicas && d.Status.AvailableReplicas == replicas
}

// hasOutdated says whether any pod, even one that is draining, was made for another rollout than the Deployment's.
func (s *Subject) hasOutdated(c workload.Component, want *appsv1ac.DeploymentApplyConfiguration) bool {
	return slices.ContainsFunc(s.Pods[c], func(pod *corev1.Pod) bool {
		return !workload.SameRollout(pod.Annotations, want.Spec.Template.Annotations)
	})
}

// Scale gives the Deployments the replicas of a stack, and changes nothing else of them.
func (s *Subject) Scale(ctx context.Context, like workload.Stack) (err error) {
	for _, c := range workload.Deployments {
		live := s.Deployments[c]
		if live == nil {
			continue
		}
		want, failure := appsv1ac.ExtractDeployment(live, child.FieldOwner)
		if failure == nil && want.Spec != nil {
			want.Spec.WithReplicas(like.ReplicasOf(c, ptr.Deref(s.Target, workload.Revision{}).Config.Workloads))
			_, failure = child.Apply(ctx, s.Children, want, live, appsv1ac.ExtractDeployment)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// StartAsItIs starts the servers of a suspended stack that a client has woken, and repairs nothing.
func (s *Subject) StartAsItIs(ctx context.Context) (err error) {
	serving := len(s.ServingPods()) > 0
	switch sleep := &s.State.Sleep; {
	case sleep.Waking:
		err, sleep.Waking = s.Scale(ctx, s.Render), !serving
	case !serving && ptr.Deref(s.Deployments[workload.APIServer].Spec.Replicas, 1) > 0:
		err = outcome.Stalled(v1alpha1.ReasonSuspended, "spec.suspend: no API server is ready, and nothing is repaired while the stack is suspended")
	}
	return err
}

// Delete ends the API server while etcd is still there. Without etcd it would wait out its requests' timeouts.
func (s *Subject) Delete(ctx context.Context) (err error) {
	for _, c := range []workload.Component{workload.Controllers, workload.APIServer} {
		if deployment := s.Deployments[c]; deployment != nil {
			err = errors.Join(err, s.Children.Remove(ctx, deployment))
		}
	}
	if err == nil && len(s.Pods[workload.APIServer]) > 0 {
		return outcome.Waiting(v1alpha1.ReasonDeleting, "waiting for the API server to stop")
	}
	return err
}
