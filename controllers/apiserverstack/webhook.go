package apiserverstack

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/desired"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// +kubebuilder:webhookconfiguration:mutating=false,name=apistack
// +kubebuilder:webhook:name=apiserverstacks.apistack.dev,path=/validate-apistack-dev-v1alpha1-apiserverstack,serviceName=apistack-webhook,serviceNamespace=apistack-system,mutating=false,failurePolicy=ignore,sideEffects=None,timeoutSeconds=10,groups=apistack.dev,resources=apiserverstacks,verbs=create;update,versions=v1alpha1,admissionReviewVersions=v1

// webhookTimeout is short of the webhook's own, so that the caller is told why there was no answer.
const webhookTimeout = 9 * time.Second

// WebhookPath is where the webhook's configuration sends stacks.
const WebhookPath = "/validate-apistack-dev-v1alpha1-apiserverstack"

// Preflight validates stacks for the reconciler and the webhook. They share its results, and each has a process of its
// own at a time, so that a busy reconciler cannot hold up `kubectl apply`.
type Preflight struct {
	// Confined tells the webhook that the operator lacks the rights for mode Host.
	Confined bool
	// IPv6 tells it that the cluster's Services are of that family.
	IPv6 bool
	// Privileged tells it that the installation permits that level in mode Host.
	Privileged bool

	reconciler, webhook *desired.Validator
}

// NewPreflight returns a Preflight that reads referenced Secrets from the given reader.
func NewPreflight(secrets client.Reader) *Preflight {
	cache := desired.NewCache()
	return &Preflight{reconciler: desired.NewValidator(secrets, cache), webhook: desired.NewValidator(secrets, cache)}
}

// NewWebhook refuses at admission what the reconciler would refuse a moment later. It fails open.
func NewWebhook(scheme *runtime.Scheme, preflight *Preflight) http.Handler {
	return admission.WithValidator[*v1alpha1.ApiServerStack](scheme, validator{preflight})
}

type validator struct {
	preflight *Preflight
}

// ValidateCreate checks a new stack, against any keys that it would adopt.
func (v validator) ValidateCreate(ctx context.Context, stack *v1alpha1.ApiServerStack) (admission.Warnings, error) {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	result, err := v.preflight.webhook.For(stack, v.preflight.Confined, workload.Platform{IPv6: v.preflight.IPv6, Privileged: v.preflight.Privileged}, time.Now()).Validate(ctx)
	if err != nil {
		return admission.Warnings{"the spec was not checked, so watch the stack's conditions: " + err.Error()}, nil
	}
	// GitOps tools apply a stack and its Secrets in any order.
	warnings := desired.Describe(slices.Concat(result.Warnings, result.Missing))
	if len(result.Faults) > 0 {
		return warnings, invalid(stack, result.Faults)
	}
	return warnings, nil
}

// ValidateUpdate checks a changed spec. A stack that is already at fault can still be labelled, scaled, suspended and deleted.
func (v validator) ValidateUpdate(ctx context.Context, old, stack *v1alpha1.ApiServerStack) (admission.Warnings, error) {
	if child.Terminating(stack) || desired.OnlyControlsDiffer(old, stack) {
		return nil, nil
	}
	return v.ValidateCreate(ctx, stack)
}

// ValidateDelete lets any stack go.
func (validator) ValidateDelete(context.Context, *v1alpha1.ApiServerStack) (admission.Warnings, error) {
	return nil, nil
}

// invalid has the form of the API server's own validation errors, which kubectl prints one to a line.
func invalid(stack *v1alpha1.ApiServerStack, faults []serverconfig.Finding) error {
	details := &metav1.StatusDetails{Group: v1alpha1.GroupVersion.Group, Kind: v1alpha1.ApiServerStackKind, Name: stack.Name}
	for _, fault := range faults {
		details.Causes = append(details.Causes, metav1.StatusCause{Type: metav1.CauseTypeFieldValueInvalid, Field: fault.Field, Message: fault.Message})
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusUnprocessableEntity,
		Reason:  metav1.StatusReasonInvalid,
		Message: strings.Join(desired.Describe(faults), "\n"),
		Details: details,
	}}
}
