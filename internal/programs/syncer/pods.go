package syncer

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

func ended(pod *corev1.Pod) bool { return podutil.IsPodTerminal(pod) }

// syncPod does for a pod what a scheduler and a kubelet would.
func (s *syncer) syncPod(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	own, hosted, err := readPair[corev1.Pod](ctx, s, req.NamespacedName)
	switch {
	case err != nil:
		return ctrl.Result{}, err
	case hosted != nil && (own == nil || !isCopy(hosted, own)):
		return ctrl.Result{}, s.host.remove(ctx, hosted)
	case own == nil:
		return ctrl.Result{}, s.removeCredentials(ctx, req.NamespacedName)
	case hosted == nil && (terminating(own) || ended(own) || own.Status.StartTime != nil):
		return ctrl.Result{}, errors.Join(s.removeCredentials(ctx, req.NamespacedName), s.bury(ctx, own))
	case hosted == nil:
		return s.start(ctx, own)
	}

	// In this order, a pod that has ended because it was deleted is not taken for one that had finished.
	declined, err := s.follow(ctx, own, hosted)
	err = errors.Join(err, s.bind(ctx, own, hosted))
	dueIn, failure := s.ensureCredentials(ctx, own)
	if err = errors.Join(err, failure, s.report(ctx, own, hosted, declined)); err != nil {
		return ctrl.Result{}, err
	}
	if declined != (translate.Declined{}) {
		dueIn = soonest(dueIn, refusalPause)
	}
	return ctrl.Result{RequeueAfter: dueIn}, nil
}

func (s *syncer) ensureCredentials(ctx context.Context, own *corev1.Pod) (dueIn time.Duration, _ error) {
	tokensDue, tokensErr := s.ensureTokens(ctx, own)
	certificatesDue, err := s.ensureCertificates(ctx, own)
	return soonest(tokensDue, certificatesDue), errors.Join(tokensErr, err)
}

func (s *syncer) removeCredentials(ctx context.Context, pod client.ObjectKey) (err error) {
	for _, name := range []string{translate.TokensName(pod.Namespace, pod.Name), translate.CertificatesName(pod.Namespace, pod.Name)} {
		stored, failure := s.secrets().read(ctx, s.host, client.ObjectKey{Namespace: s.Namespace, Name: name})
		if stored != nil {
			failure = s.host.remove(ctx, stored)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// ensureData copies the ConfigMaps and Secrets that a pod uses.
func (s *syncer) ensureData(ctx context.Context, own *corev1.Pod) error {
	return errors.Join(s.configMaps().ensureAll(ctx, own.Namespace, translate.ConfigMaps(own)), s.secrets().ensureAll(ctx, own.Namespace, translate.Secrets(own)))
}

// start creates the copy after what it mounts, since a kubelet that misses a volume is slow to look again.
func (s *syncer) start(ctx context.Context, own *corev1.Pod) (ctrl.Result, error) {
	if len(own.Spec.SchedulingGates) > 0 {
		return ctrl.Result{}, nil
	}
	if ready, err := s.hasOwnClaims(ctx, own); err != nil {
		return ctrl.Result{}, err
	} else if !ready {
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	around, err := s.surroundings(ctx, own)
	if err != nil {
		return ctrl.Result{}, err
	}
	hosted, err := s.Pod(own, around)
	if err == nil {
		_, err = s.ensureCredentials(ctx, own)
	}
	if err == nil {
		err = s.ensureData(ctx, own)
	}
	if err == nil {
		hosted.Spec.EphemeralContainers = nil // They can only be added.
		err = client.IgnoreAlreadyExists(s.host.Create(ctx, hosted))
	}

	refusal := s.refusal(own, err)
	if refusal != "" {
		if err := updateStatus(ctx, s.tenant, own, func(own *corev1.Pod) {
			own.Status.Reason, own.Status.Message = translate.Refused, refusal
			podutil.UpdatePodCondition(&own.Status, &corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: translate.Refused, Message: refusal})
		}); err != nil {
			return ctrl.Result{}, err
		}
	}
	return outcome(refusal, err)
}

// bind gives the tenant's pod the node of its copy.
func (s *syncer) bind(ctx context.Context, own, hosted *corev1.Pod) error {
	if own.Spec.NodeName != "" || hosted.Spec.NodeName == "" || terminating(own) {
		return nil
	}
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: own.Name, UID: own.UID}, Target: corev1.ObjectReference{Kind: "Node", Name: hosted.Spec.NodeName}}
	// A conflict means that the cache has yet to see an earlier binding.
	return client.IgnoreNotFound(ignoreConflict(s.tenant.SubResource("binding").Create(ctx, own.DeepCopy(), binding)))
}

// report gives the tenant's pod the status of its copy. It must not undo a condition that another has just written.
func (s *syncer) report(ctx context.Context, own, hosted *corev1.Pod, declined translate.Declined) error {
	status := s.PodStatus(own, hosted, declined)
	if ended(own) || equality.Semantic.DeepEqual(status, own.Status) || own.Spec.NodeName == "" && hosted.Spec.NodeName != "" && !terminating(own) {
		return nil // In the last case it has just been bound, which brings about another pass.
	}
	own.Status = status
	return client.IgnoreNotFound(ignoreConflict(s.tenant.Status().Update(ctx, own)))
}

// bury ends a pod whose copy has gone, so that the tenant's controller replaces it. One that had finished stays, as
// the record of that.
func (s *syncer) bury(ctx context.Context, own *corev1.Pod) error {
	if !terminating(own) && ended(own) {
		return nil
	}
	err := updateStatus(ctx, s.tenant, own, func(own *corev1.Pod) {
		if !ended(own) {
			own.Status.Phase, own.Status.Reason, own.Status.Message = corev1.PodFailed, "RemovedFromHost", "The pod no longer exists on the host."
			podutil.UpdatePodCondition(&own.Status, &corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
		}
	})
	return errors.Join(err, s.tenant.remove(ctx, own, client.GracePeriodSeconds(0)))
}
