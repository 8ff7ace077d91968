package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// ActivityPath is where the server reports its [Activity]. It is authenticated and authorized like any other path.
const ActivityPath = "/apistack/v1/activity"

// Activity says whether anyone would miss a server. Requests count once they are authorized, unless they are the
// server's own, an ignored user's, or probes.
type Activity struct {
	// Used is set once a request has counted.
	Used bool `json:"used"`
	// IdleMillis is the time since the last one ended, or else since the start. It is 0 while any is open.
	IdleMillis int64 `json:"idleMillis"`
	// Workloads is set if there is a machine or a running Pod.
	Workloads bool `json:"workloads"`
}

type activityTracker struct {
	ignored []string

	mu   sync.Mutex
	used bool
	open int
	last time.Time
}

// trackActivity counts the requests to a server and to those that it delegates to.
func trackActivity(config *server.Config, ignored []string) *activityTracker {
	t := &activityTracker{ignored: append([]string{user.APIServerUser}, ignored...), last: time.Now()}
	buildChain := config.BuildHandlerChainFunc
	config.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		return buildChain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if t.counts(r) {
				t.add(1)
				defer t.add(-1)
			}
			api.ServeHTTP(w, r)
		}), c)
	}
	return t
}

func (t *activityTracker) counts(r *http.Request) bool {
	if caller, ok := request.UserFrom(r.Context()); ok && slices.Contains(t.ignored, caller.GetName()) {
		return false
	}
	switch first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); first {
	case "healthz", "livez", "readyz":
		return false
	}
	return r.URL.Path != ActivityPath
}

func (t *activityTracker) add(requests int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.used, t.open, t.last = true, t.open+requests, time.Now()
}

func (t *activityTracker) read() Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open > 0 {
		return Activity{Used: true}
	}
	return Activity{Used: t.used, IdleMillis: time.Since(t.last).Milliseconds()}
}

func (t *activityTracker) webService(core corev1client.CoreV1Interface) *restful.WebService {
	service := new(restful.WebService).Path(ActivityPath).Produces(restful.MIME_JSON)
	return service.Route(service.GET("").To(func(r *restful.Request, response *restful.Response) {
		workloads, err := hasWorkloads(r.Request.Context(), core)
		if err != nil {
			responsewriters.InternalError(response, r.Request, err)
			return
		}
		activity := t.read()
		activity.Workloads = workloads
		responsewriters.WriteRawJSON(http.StatusOK, activity, response)
	}))
}

// hasWorkloads takes a resource that is not served for one without objects.
func hasWorkloads(ctx context.Context, core corev1client.CoreV1Interface) (bool, error) {
	hasNodes := func(selector string) (bool, error) {
		nodes, err := core.Nodes().List(ctx, metav1.ListOptions{Limit: 1, LabelSelector: selector})
		if err != nil && !apierrors.IsNotFound(err) {
			return false, fmt.Errorf("listing nodes: %w", err)
		}
		return err == nil && len(nodes.Items) > 0, nil
	}
	if machines, err := hasNodes("!" + nodereport.StandInLabel); machines || err != nil {
		return machines, err
	}
	active := "status.phase=Running"
	if standIns, err := hasNodes(nodereport.StandInLabel); err != nil {
		return false, err
	} else if standIns {
		active = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed" // The host may start such a pod at any time.
	}
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1, FieldSelector: active})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("listing pods: %w", err)
	}
	return err == nil && len(pods.Items) > 0, nil
}
