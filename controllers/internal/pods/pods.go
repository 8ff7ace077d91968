// Package pods finds an owner's pods, talks to them, and explains those that are not ready.
package pods

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"apistack.dev/apistack/apiserver"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/render/workload"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

const (
	// AskTimeout bounds a request to a pod.
	AskTimeout = 5 * time.Second
	// AskAgain is the pause after a server could not be reached, as through a NetworkPolicy.
	AskAgain  = time.Minute
	maxAnswer = 2 << 20

	// refreshAnnotation changes on a pod to have the kubelet update its volumes now, rather than in a minute or two.
	refreshAnnotation = "apistack.dev/refreshed-at"
)

// List returns an owner's pods by component. It leaves out those that have ended, and those that a lost node will
// never confirm the end of.
func List(ctx context.Context, k child.Set, now time.Time) (map[workload.Component][]*corev1.Pod, error) {
	var list corev1.PodList
	if err := k.Client.List(ctx, &list, client.InNamespace(k.Namespace()), client.MatchingLabels(k.Labels())); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	pods := map[workload.Component][]*corev1.Pod{}
	for i := range list.Items {
		pod := &list.Items[i]
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded ||
			child.Terminating(pod) && now.After(pod.DeletionTimestamp.Time) {
			continue
		}
		c := workload.Component(pod.Labels[workload.ComponentLabel])
		pods[c] = append(pods[c], pod)
	}
	return pods, nil
}

// Ready says whether there is a pod, and a Service would send it requests.
func Ready(pod *corev1.Pod) bool {
	return pod != nil && !child.Terminating(pod) && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Condition is empty if the pod has none of the kind.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// Container returns the status of our container, among any that the cluster has injected. Of two, it is the one in
// trouble.
func Container(pod *corev1.Pod) (ours corev1.ContainerStatus) {
	for _, status := range pod.Status.ContainerStatuses {
		if (status.Name == pod.Labels[workload.ComponentLabel] || status.Name == workload.SchedulerContainer) && (ours.Name == "" || ours.Ready) {
			ours = status
		}
	}
	return ours
}

// Address is the host and port of a pod.
func Address(pod *corev1.Pod, port int) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// Ask makes one request to a pod. It follows no redirect, since a stack's owner decides what its pods answer.
func Ask(ctx context.Context, config *tls.Config, url string) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, AskTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := utilnet.SetOldTransportDefaults(&http.Transport{TLSClientConfig: config, DisableKeepAlives: true, Proxy: http.ProxyURL(nil)}).RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, body, err
}

// A ServerReport is what an API server tells of itself.
type ServerReport interface {
	apiserver.Chain | apiserver.Activity | nodereport.Report
}

// AskServer returns what an API server reports at a URL.
func AskServer[T ServerReport](ctx context.Context, identity *tls.Config, url string) (*T, error) {
	code, body, err := Ask(ctx, identity, url)
	if err != nil {
		return nil, err
	}
	if code != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", url, code)
	}
	report := new(T)
	return report, json.Unmarshal(body, report)
}

// Refresh has the kubelet update the pods' volumes. It only saves time, so a failure is no more than logged.
func Refresh(ctx context.Context, c client.Client, now time.Time, pods ...*corev1.Pod) {
	// Rounded, since the change to the pod brings about another reconcile.
	mark := now.Truncate(outcome.WaitingPause).UTC().Format(time.RFC3339)
	for _, pod := range pods {
		if pod.Annotations[refreshAnnotation] == mark {
			continue
		}
		marked := pod.DeepCopy()
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, refreshAnnotation, mark)
		if err := c.Patch(ctx, marked, client.MergeFrom(pod)); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Cannot hurry the kubelet", "pod", pod.Name)
		}
	}
}

// Readyz returns a running pod's own account of why it is not ready.
func Readyz(ctx context.Context, pod *corev1.Pod, probePort int) string {
	code, body, err := Ask(ctx, nil, "http://"+Address(pod, probePort)+"/readyz")
	switch {
	case err != nil:
		return "its probe does not answer"
	case code == http.StatusOK:
		return "the kubelet has yet to see its probe pass"
	default:
		return strings.ReplaceAll(strings.TrimSpace(string(body)), "\n", "; ")
	}
}
