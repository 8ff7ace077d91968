// Package scope is what the subjects of one reconcile share: the stack's children as they were observed, its state,
// the revision in force, and the status to report. It has no way to the spec.
package scope

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/desired"
	"apistack.dev/apistack/controllers/internal/operation"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/controllers/internal/state"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/render/workload"
)

// An Operator is what is the same for every stack.
type Operator struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Events events.EventRecorder
	// Namespace is the operator's own.
	Namespace string
	Image     workload.Image
	Platform  workload.Platform
	// RolloutTimeout is how long a pod may take to become ready.
	RolloutTimeout time.Duration
	Gateway        Gateway
}

// A Gateway describes apistack's own. Its Service is empty if there is none.
type Gateway struct {
	Service, Domain string
	Port            int32
}

// A Scope lasts for one reconcile of one stack.
type Scope struct {
	Operator
	outcome.Timer
	Now        time.Time
	Key        types.NamespacedName
	UID        types.UID
	Generation int64
	Controls   desired.Controls

	// Render names and renders the children, and Children writes them.
	Render   workload.Stack
	Children child.Set
	// Secrets, Deployments and Pods are those that were observed.
	Secrets     map[string]*corev1.Secret
	Deployments map[workload.Component]*appsv1.Deployment
	Pods        map[workload.Component][]*corev1.Pod
	Diagnoser   pods.Diagnoser

	// State is changed freely, and stored by Commit.
	State *state.State
	Findings
	// Reported is the status that the last reconcile wrote, and Status is what this one will.
	Reported, Status *v1alpha1.ApiServerStackStatus

	// subject is what Events are about.
	subject runtime.Object
	progress
}

// Findings are what one step finds out for later ones.
type Findings struct {
	// Target is the revision that should run. It is nil if there is none.
	Target *workload.Revision
	// Addresses are the public ones, the best first.
	Addresses []Address
	// APIService is the servers' Service, in mode Host, if their certificate is to have its address.
	APIService *corev1.Service
	// Issued are the credentials that the keys call for.
	Issued pki.Issued
	// Backend has the data. During a move, a second set of API servers starts on the Standby, and gets no requests.
	Backend workload.Backend
	Standby *workload.Backend
	// CAUnpublished is set if machines cannot learn of a new CA.
	CAUnpublished bool
}

// Observe reads a stack's children.
func Observe(ctx context.Context, operator Operator, stack *v1alpha1.ApiServerStack, now time.Time) (*Scope, error) {
	render := workload.For(stack).On(operator.Platform)
	s := &Scope{
		Operator: operator, Now: now, Key: client.ObjectKeyFromObject(stack), UID: stack.UID, Generation: stack.Generation,
		Controls: desired.ControlsOf(stack), Render: render,
		Children:    child.Set{Owner: render.Owner, Client: operator.Client, Live: operator.Live},
		Deployments: map[workload.Component]*appsv1.Deployment{},
		Diagnoser:   pods.Diagnoser{Now: now, Timeout: operator.RolloutTimeout},
		Reported:    &stack.Status, Status: stack.Status.DeepCopy(),
		subject: stack, progress: progress{unfinished: sets.New[operation.Operation]()},
	}
	s.Status.Warnings = nil
	var errs [5]error
	s.Pods, errs[0] = pods.List(ctx, s.Children, now)
	s.Secrets, errs[1] = s.listSecrets(ctx)
	for i, c := range workload.Deployments {
		if c != workload.Syncer || s.Status.WorkloadNamespace != "" {
			s.Deployments[c], errs[2+i] = child.Find[appsv1.Deployment](ctx, s.Children, render.Name(c))
		} else {
			// Most stacks have none, which is not worth a request.
			s.Deployments[c], errs[2+i] = child.Get[appsv1.Deployment](ctx, s.Client, s.Key.Namespace, render.Name(c))
		}
	}
	return s, errors.Join(errs[:]...)
}

func (s *Scope) listSecrets(ctx context.Context) (map[string]*corev1.Secret, error) {
	var list corev1.SecretList
	if err := s.Live.List(ctx, &list, client.InNamespace(s.Key.Namespace), client.MatchingLabels(s.Render.Labels())); err != nil {
		return nil, fmt.Errorf("listing Secrets: %w", err)
	}
	secrets := map[string]*corev1.Secret{}
	for i := range list.Items {
		if secret := &list.Items[i]; s.Render.Owns(secret) {
			secrets[secret.Name] = secret
		}
	}
	// Keys that a person has restored may have come back without their labels.
	if name := s.Render.KeysSecretName(); secrets[name] == nil {
		restored, err := child.Get[corev1.Secret](ctx, s.Live, s.Key.Namespace, name)
		if restored == nil {
			return secrets, err
		}
		secrets[name] = restored
	}
	return secrets, nil
}

// ApplySecret makes one of the stack's Secrets what is wanted.
func (s *Scope) ApplySecret(ctx context.Context, want *corev1ac.SecretApplyConfiguration) (changed bool, err error) {
	live := s.Secrets[*want.Name]
	if live == nil {
		if live, err = child.Get[corev1.Secret](ctx, s.Live, s.Key.Namespace, *want.Name); err != nil {
			return false, err
		}
	}
	return child.Apply(ctx, s.Children, want, live, corev1ac.ExtractSecret)
}

// Revision returns one from its Secret, or nil if that is gone or unreadable.
func (s *Scope) Revision(name string) *workload.Revision {
	if secret := s.Secrets[name]; secret != nil {
		if revision, err := workload.ReadRevision(secret); err == nil {
			return revision
		}
	}
	return nil
}

// LastGood is the last revision that came up, or nil.
func (s *Scope) LastGood() *workload.Revision {
	if s.State == nil {
		return nil
	}
	return s.Revision(s.State.LastGoodRevision)
}

// OnTrial says whether a revision is unproven while a proven one is at hand.
func (s *Scope) OnTrial(name string) bool {
	lastGood := s.LastGood()
	return lastGood != nil && lastGood.Name != name
}

// Proven says whether a configuration can take effect as a whole. If its servers have yet to come up, the rest of it
// waits for them, so that a rollback has nothing to undo.
func (s *Scope) Proven(config *desired.Config) bool {
	good := s.LastGood()
	return good == nil || config.Matches(s.State.GoodInput) || good.SameButForImage(config.Revision)
}

// Settings are those that are in force.
func (s *Scope) Settings() workload.Settings {
	if proposed := s.State.Proposed; proposed != nil && s.Target != nil && s.Target.Name == proposed.Revision {
		return s.State.Settings.Trying(proposed.Settings)
	}
	return s.State.Settings
}

// ScaledToZero says whether the stack is to have no servers.
func (s *Scope) ScaledToZero() bool { return s.Render.Replicas() == 0 }

// ServingPods are the API server pods that the Service sends requests to.
func (s *Scope) ServingPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.Pods[workload.APIServer]), func(pod *corev1.Pod) bool {
		return !pods.Ready(pod) || s.State != nil && !s.State.Location.Serves(pod)
	})
}

// ServerTLS lets the operator into an API server that it dials by address.
func (s *Scope) ServerTLS() (*tls.Config, error) {
	config, err := s.State.Keyring.OperatorTLS(s.Now)
	if err == nil {
		config.ServerName = s.Render.Host(workload.APIServer)
	}
	return config, err
}

// Ask returns what one of the stack's API servers reports at a path.
func Ask[T pods.ServerReport](ctx context.Context, s *Scope, pod *corev1.Pod, path string) (*T, error) {
	config, err := s.ServerTLS()
	if err != nil {
		return nil, err
	}
	return pods.AskServer[T](ctx, config, "https://"+pods.Address(pod, workload.APIServerPort)+path)
}

// WasReady says whether the last reconcile found this generation ready.
func (s *Scope) WasReady() bool {
	ready := meta.FindStatusCondition(s.Reported.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == s.Generation
}

// Conditions edits those of the Status.
func (s *Scope) Conditions() outcome.Conditions {
	return outcome.Conditions{List: &s.Status.Conditions, Generation: s.Generation, Now: s.Now}
}

// Warn adds to status.warnings.
func (s *Scope) Warn(warnings ...string) { s.Status.Warnings = append(s.Status.Warnings, warnings...) }

// ReportCertificates adds to status.certificates, and points out those that only the user can renew in good time.
func (s *Scope) ReportCertificates(certificates ...pki.Certificate) {
	const notice = 14 * 24 * time.Hour
	for _, cert := range certificates {
		s.Status.Certificates = append(s.Status.Certificates,
			v1alpha1.CertificateStatus{Name: cert.Name, NotAfter: metav1.NewTime(cert.NotAfter), RenewAt: outcome.OptionalTime(cert.RenewAt)})
		if cert.Supplied && cert.NotAfter.Sub(s.Now) < notice {
			s.Warn(fmt.Sprintf("%s is your own certificate, and expires on %s", cert.Name, cert.NotAfter.Format(time.RFC3339)))
		}
	}
}
