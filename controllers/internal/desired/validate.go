package desired

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	podsecurity "k8s.io/pod-security-admission/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// A Spec is that of one stack, as seen from outside this package: it can be validated, and not read.
type Spec struct {
	*Validator
	stack *v1alpha1.ApiServerStack
	// confined is set if the operator lacks the rights for mode Host.
	confined bool
	platform workload.Platform
	now      time.Time
}

var confinedFault = serverconfig.Finding{
	Field: "spec.workloads.mode", Message: "Host needs a namespace of its own, which the operator cannot make with the chart's watchNamespaces, or with its hostMode.enabled off",
}

var privilegedFault = serverconfig.Finding{
	Field: "spec.workloads.host.podSecurity", Message: "privileged is root on the cluster's nodes, which this installation does not permit; see the chart's hostMode.allowPrivileged",
}

// A Validator adds to workload.Stack.Validate what only a cluster can tell. It runs one preflight at a time.
type Validator struct {
	secrets client.Reader
	cache   *Cache
	turn    *semaphore.Weighted
}

// NewValidator returns one that reads referenced Secrets from the given reader.
func NewValidator(secrets client.Reader, cache *Cache) *Validator {
	return &Validator{secrets: secrets, cache: cache, turn: semaphore.NewWeighted(1)}
}

// For returns the Spec of a stack.
func (v *Validator) For(stack *v1alpha1.ApiServerStack, confined bool, platform workload.Platform, now time.Time) Spec {
	return Spec{v, stack, confined, platform, now}
}

// Validate returns the findings that Accept would go by, given the state that is stored for the stack.
func (s Spec) Validate(ctx context.Context) (result serverconfig.Result, _ error) {
	stored, err := state.Get(ctx, s.secrets, workload.For(s.stack).Owner)
	if err == nil {
		result, _, err = s.validate(ctx, stored)
	}
	return result, err
}

func (s Spec) validate(ctx context.Context, stored *state.State) (result serverconfig.Result, input serverconfig.Input, err error) {
	if result.Faults = checkRestoreFrom(s.stack, stored); s.confined && s.stack.Spec.Workloads.Mode == v1alpha1.WorkloadsHost {
		result.Faults = append(result.Faults, confinedFault)
	}
	if host := s.stack.Spec.Workloads.Host; host != nil && host.PodSecurity == string(podsecurity.LevelPrivileged) && !s.platform.Privileged {
		result.Faults = append(result.Faults, privilegedFault)
	}
	if len(result.Faults) > 0 {
		return result, input, nil
	}
	if input, err = s.gather(ctx, stored); err != nil {
		return result, input, err
	}
	result, err = workload.For(s.stack).Validate(ctx, func(ctx context.Context, input serverconfig.Input) (serverconfig.Result, error) {
		return s.cache.preflight(ctx, s.turn, input)
	}, input)
	if err == nil && result.Config != nil && len(result.Faults) == 0 {
		result.Faults, err = s.checkNodes(ctx, stored, result.Config)
	}
	return result, input, err
}

// gather reads all that preflight depends on.
func (s Spec) gather(ctx context.Context, stored *state.State) (serverconfig.Input, error) {
	spec := &s.stack.Spec
	input := serverconfig.Input{Spec: *spec, Secrets: map[string]map[string][]byte{}, Established: stored.Past(), Environment: workload.For(s.stack).On(s.platform).Environment()}
	for _, name := range serverconfig.SecretNames(spec) {
		secret, err := child.Get[corev1.Secret](ctx, s.secrets, s.stack.Namespace, name)
		if err != nil {
			return input, fmt.Errorf("reading Secret %s: %w", name, err)
		}
		if secret != nil {
			input.Secrets[name] = secret.Data
		}
	}
	// Only these are checked against the stack's names. Without them, stacks with the same spec share a result.
	if len(spec.Certificates.Serving) == 0 && spec.Certificates.CA == nil {
		input.Environment.InternalNames = nil
	}
	return input, nil
}

// checkRestoreFrom refuses a backup unless it is being restored, or was restored for this very stack.
func checkRestoreFrom(stack *v1alpha1.ApiServerStack, s *state.State) []serverconfig.Finding {
	from := stack.Spec.RestoreFrom
	if s == nil || from == nil || s.Restore != nil && s.Restore.Source == state.RestoreSource(from) && (!s.Restore.Done || s.Owner == stack.UID) {
		return nil
	}
	return []serverconfig.Finding{{Field: "spec.restoreFrom", Message: "nothing is restored, because a stack of this name already has keys and data, which are never overwritten. " +
		"Remove the field to use them, or restore under another name. To discard them and restore under this name, " + RestoreInPlace(workload.For(stack).Owner) + " the field"}}
}

// RestoreInPlace is the way back to a backup under the same name, up to the field that names it. deletionPolicy: Delete
// would be shorter, and would take the volumes of the stack's pods along.
func RestoreInPlace(stack workload.Owner) string {
	return fmt.Sprintf("delete the stack under deletionPolicy: Retain, run `kubectl -n %s delete secret,pvc -l %s`, and create it again with",
		stack.Namespace(), labels.Set(stack.Labels()))
}
