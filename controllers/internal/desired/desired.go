// Package desired is the only reader of a stack's spec. The spec and the Secrets that it names go in, and a Config or a
// refusal comes out. So nothing that was refused can be acted on.
package desired

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// A Config is an accepted spec, in its three parts.
type Config struct {
	// Revision has no image yet, and so no name.
	Revision workload.Revision
	Policy   pki.Policy
	Settings workload.Settings

	RestoreFrom *v1alpha1.RestoreFrom
	// CASecretName is where Policy.ClusterCA comes from.
	CASecretName string
	// Input is a digest of what the user gave.
	Input         string
	releasedInput string
}

// Matches says whether a stored digest is of the same input.
func (c *Config) Matches(input string) bool { return input == c.Input || input == c.releasedInput }

// Controls steer the operator itself. They are obeyed whatever becomes of the rest of the spec, as is spec.replicas.
type Controls struct {
	Suspend, DeleteData bool
	// Wake, Retry and AcceptedLoss are annotations.
	Wake, Retry, AcceptedLoss string
	// Restores and DataStore say whose keys a stack that has none may take over.
	Restores  bool
	DataStore string
}

// ControlsOf returns those of a stack.
func ControlsOf(stack *v1alpha1.ApiServerStack) Controls {
	return Controls{
		Suspend:      stack.Spec.Suspend,
		DeleteData:   stack.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete,
		Wake:         stack.Annotations[v1alpha1.WakeAnnotation],
		Retry:        stack.Annotations[v1alpha1.ReconcileRequestAnnotation],
		AcceptedLoss: stack.Annotations[v1alpha1.AcceptDataLossAnnotation],
		Restores:     stack.Spec.RestoreFrom != nil,
		DataStore:    ptr.Deref(stack.Spec.Storage.DataStore, v1alpha1.SharedStorage{}).Name,
	}
}

// OnlyControlsDiffer says whether an update leaves all that is validated as it was.
func OnlyControlsDiffer(old, stack *v1alpha1.ApiServerStack) bool {
	rest := stack.Spec
	rest.Replicas, rest.Suspend, rest.DeletionPolicy = old.Spec.Replicas, old.Spec.Suspend, old.Spec.DeletionPolicy
	return equality.Semantic.DeepEqual(rest, old.Spec)
}

// SecretNames are the Secrets that a stack reads, or would write.
func SecretNames(stack *v1alpha1.ApiServerStack) []string {
	children := workload.For(stack)
	names := append(serverconfig.SecretNames(&stack.Spec), children.KeysSecretName(), children.KubeconfigSecretName())
	for _, kubeconfig := range stack.Spec.Kubeconfigs {
		names = append(names, kubeconfig.SecretName)
	}
	return names
}

// Complete gives migrated settings what the release that stored them took straight from the spec, accepted or not.
func (s Spec) Complete(stored *state.State) {
	if stored != nil && stored.Migrated {
		asked := workload.SettingsOf(&s.stack.Spec)
		stored.Settings.Backup, stored.Settings.Serving = asked.Backup, asked.Serving
	}
}

// Accept returns the configuration that a stack asks for, or an obstacle. It returns warnings in both cases.
func (s Spec) Accept(ctx context.Context, stored *state.State) (_ *Config, warnings []string, _ error) {
	result, input, err := s.validate(ctx, stored)
	warnings = Describe(result.Warnings)
	spec := &s.stack.Spec
	if stored != nil && stored.Adopted && !stored.Restoring() && spec.RestoreFrom != nil {
		warnings = append(warnings, "spec.restoreFrom: nothing was restored for this stack, which has the data that an earlier one of its name left")
	}
	switch {
	case err != nil:
		return nil, warnings, err
	case slices.Contains(result.Faults, confinedFault):
		return nil, warnings, outcome.Stalled(v1alpha1.ReasonNotAllowed, "%s", confinedFault)
	case slices.Contains(result.Faults, privilegedFault):
		return nil, warnings, outcome.Stalled(v1alpha1.ReasonNotAllowed, "%s", privilegedFault)
	case len(result.Faults) > 0:
		return nil, warnings, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "%s", strings.Join(Describe(result.Faults), "\n"))
	case len(result.Missing) > 0:
		return nil, warnings, outcome.Waiting(v1alpha1.ReasonWaitingForSecret, "%s", strings.Join(Describe(result.Missing), "\n"))
	}
	config := &Config{Revision: workload.RevisionOf(spec, result), Policy: *result.Policy, Settings: workload.SettingsOf(spec), RestoreFrom: spec.RestoreFrom}
	if ca := spec.Certificates.CA; ca != nil {
		config.CASecretName = ca.SecretName
	}
	config.Input, config.releasedInput, err = digests(input)
	return config, warnings, err
}

// digests cover what the user gave, but for the fields that are changed to steer an upgrade. The second is as records
// without a format number have it.
func digests(input serverconfig.Input) (current, released string, err error) {
	input.Spec.Replicas, input.Spec.Suspend = nil, false
	given := struct {
		Spec    v1alpha1.ApiServerStackSpec
		Secrets map[string]map[string][]byte
	}{input.Spec, input.Secrets}
	encoded, err := json.Marshal(given)
	if err != nil {
		return "", "", err
	}
	const rest = `,"Established":null,"Site":{"ConfigDir":"","APIServerPKIDir":"","ControllersPKIDir":"","InternalNames":null,"BindAddress":"",` +
		`"Port":0,"ProbePort":0,"ControllersPort":0,"SchedulerPort":0,"ShutdownDelay":0,"LeaderElection":false,"AllowLoopbackEgress":false}}`
	current, err = workload.DigestOf(given)
	return current, workload.Digest(append(encoded[:len(encoded)-1], rest...)), err
}

// Describe returns a line for each finding.
func Describe(findings []serverconfig.Finding) (lines []string) {
	for _, finding := range findings {
		lines = append(lines, finding.String())
	}
	return lines
}
