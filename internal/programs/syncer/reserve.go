package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/programs/workloadproxy"
)

const unrouted = "the address will not answer; pods can reach the Service by its name"

// portGuesses finds a free node port unless the host has almost none.
const portGuesses = 20

// admitService has the host assign a Service its address and node ports, before the stack stores it. old is nil for a
// new one.
func (s *syncer) admitService(ctx context.Context, own, old *corev1.Service, request workloadproxy.Request) (answer workloadproxy.Response, _ error) {
	var version, kept string
	if old != nil {
		version, kept = old.ResourceVersion, old.Spec.ClusterIP
	}
	if own.Spec.ClusterIP == "" && own.Spec.Type != corev1.ServiceTypeExternalName {
		own.Spec.ClusterIP = kept // So will the server.
	}
	view, key, address := s.view(ctx), client.ObjectKeyFromObject(own), own.Spec.ClusterIP
	wanted, _ := s.Service(own, view)
	if answer.Warnings = s.ServiceWarnings(own, view); wanted == nil {
		return answer, nil
	}
	if kept != "" && address != kept || len(validation.IsDNS1123Label(own.Name)) > 0 {
		return answer, nil // The stack will refuse it.
	}
	if address != kept && address != "" && address != corev1.ClusterIPNone {
		answer.Warnings = append(answer.Warnings, "spec.clusterIP: the host chooses addresses, so "+unrouted)
	}
	if needed := address == "" || translate.Exposed(own, view) && needsPorts(own, old); request.DryRun || !needed {
		return answer, nil
	}
	if old == nil {
		// The create will fail, and must not disturb the Service that is there.
		if existing, err := get[corev1.Service](ctx, s.tenant.live, key); existing != nil || err != nil {
			return answer, err
		}
	}

	var hosted *corev1.Service
	var err error
	if kept == "" {
		hosted, err = s.reserve(ctx, wanted, version)
	} else {
		hosted, err = s.rehearse(ctx, wanted, request.NodePortRange)
	}
	switch {
	case apierrors.IsForbidden(err) || isAboutNodePorts(err):
		answer.Refusal = "the host refuses it: " + s.Renamer(own).Replace(err.Error())
		return answer, nil
	case isRefused(err):
		return answer, nil // The stack's own validation says it better, and the Service's status tells of what that lets through.
	case err != nil || hosted == nil:
		return answer, err
	}
	answer.Assigned = &workloadproxy.Assigned{NodePorts: translate.NodePorts(own, hosted), HealthCheckNodePort: hosted.Spec.HealthCheckNodePort}
	if address != "" {
		return answer, nil
	}
	err = s.checkAddress(ctx, key, hosted.Spec.ClusterIP)
	if families := own.Spec.IPFamilies; len(families) > 0 && !slices.Contains(hosted.Spec.IPFamilies, families[0]) {
		err = errForeign
	}
	switch {
	case err == nil:
		answer.Assigned.ClusterIP = hosted.Spec.ClusterIP
	case errors.Is(err, errForeign):
		answer.Warnings = append(answer.Warnings, fmt.Sprintf("spec.clusterIP: the Service cannot have the host's %s, so %s", hosted.Spec.ClusterIP, unrouted))
	case errors.Is(err, errTaken):
		return answer, errors.Join(fmt.Errorf("it chose %s, but %w", hosted.Spec.ClusterIP, err), s.host.remove(ctx, hosted))
	default:
		return answer, err
	}
	return answer, nil
}

// needsPorts says whether a write may call for node ports that the Service does not have.
func needsPorts(own, old *corev1.Service) bool {
	return old == nil || own.Spec.Type != old.Spec.Type || own.Spec.ExternalTrafficPolicy != old.Spec.ExternalTrafficPolicy ||
		!slices.EqualFunc(own.Spec.Ports, old.Spec.Ports, func(a, b corev1.ServicePort) bool { return a.Name == b.Name && a.NodePort == b.NodePort })
}

func isAboutNodePorts(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil && slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
		return strings.HasSuffix(strings.ToLower(cause.Field), "nodeport")
	})
}

// rehearse returns a copy that is in use as it would be after a change, or nil if there is none. It changes nothing, since the
// stack may yet refuse the write. New node ports are thus only free, and are taken a moment later.
func (s *syncer) rehearse(ctx context.Context, wanted *corev1.Service, ports utilnet.PortRange) (*corev1.Service, error) {
	before, err := get[corev1.Service](ctx, s.host.live, client.ObjectKeyFromObject(wanted))
	if before == nil {
		return nil, err
	}
	after := before.DeepCopy()
	translate.UpdateService(after, wanted)
	if err := s.host.Patch(ctx, after, client.MergeFrom(before), client.DryRunAll); err != nil {
		return nil, err
	}
	// A dry run makes up the ports that it would assign, and does check those that it is given.
	known := sets.New[int32](0)
	for _, port := range slices.Concat(nodePortsOf(before), nodePortsOf(wanted)) {
		known.Insert(*port)
	}
	for range portGuesses {
		trial, guesses := after.DeepCopy(), map[int32]int32{}
		for _, port := range nodePortsOf(trial) {
			if !known.Has(*port) {
				// Ports that differ only in their protocol share one.
				guesses[*port] = cmp.Or(guesses[*port], int32(ports.Base+rand.IntN(max(ports.Size, 1)))) //nolint:gosec // It is a port, and no secret.
				*port = guesses[*port]
			}
		}
		if err = s.host.Patch(ctx, trial, client.MergeFrom(before), client.DryRunAll); !isAboutNodePorts(err) {
			return trial, err
		}
	}
	return nil, err
}

func nodePortsOf(service *corev1.Service) []*int32 {
	ports := []*int32{&service.Spec.HealthCheckNodePort}
	for i := range service.Spec.Ports {
		ports = append(ports, &service.Spec.Ports[i].NodePort)
	}
	return ports
}

// reserve makes a copy ahead of its original, or takes over one that is no longer in use. The stack may yet refuse the write,
// so the copy has no selector.
func (s *syncer) reserve(ctx context.Context, wanted *corev1.Service, version string) (*corev1.Service, error) {
	translate.Reserve(wanted, version, time.Now())
	wanted.Spec.Selector = nil
	hosted, err := get[corev1.Service](ctx, s.host.live, client.ObjectKeyFromObject(wanted))
	if hosted != nil && isHeadless(hosted) != isHeadless(wanted) {
		hosted, err = nil, s.host.remove(ctx, hosted)
	}
	switch {
	case err != nil:
		return nil, err
	case hosted == nil:
		return wanted, s.host.Create(ctx, wanted)
	case terminating(hosted):
		return nil, errors.New("it is still removing an earlier Service of this name")
	}
	translate.UpdateService(hosted, wanted)
	return hosted, s.host.Update(ctx, hosted)
}

func isHeadless(service *corev1.Service) bool { return service.Spec.ClusterIP == corev1.ClusterIPNone }
