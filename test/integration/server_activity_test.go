package integration

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"apistack.dev/apistack/apiserver"
)

func TestActivity(t *testing.T) {
	t.Parallel()
	etcd := newEtcd(t)
	etcd.start(t)
	s := startBareServer(t, newCredentials(t), etcd, "--activity-ignored-user=robot, with a comma", "--authorization-mode=RBAC")
	s.probes.await(t, get("/readyz"), http.StatusOK)
	robot := s.admin.with("Impersonate-User", "robot, with a comma").with("Impersonate-Group", "system:masters")
	activity := func() apiserver.Activity {
		t.Helper()
		return decodeAs[apiserver.Activity](t, s.admin.want(t, get(apiserver.ActivityPath), http.StatusOK))
	}

	s.admin.want(t, get("/livez/ping"), http.StatusOK)
	s.anonymous.want(t, get("/api/v1/secrets"), http.StatusForbidden)
	s.anonymous.want(t, get(apiserver.ActivityPath), http.StatusForbidden)
	const pods = "/api/v1/namespaces/default/pods"
	robot.await(t, post("/api/v1/namespaces/default/serviceaccounts", `metadata: {name: default}`), http.StatusCreated)
	robot.await(t, post(pods, `{metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}`), http.StatusCreated)
	if got := activity(); got.Used || got.Workloads || got.IdleMillis == 0 {
		t.Errorf("after a probe, refusals and an ignored user's pending pod, the activity is %+v", got)
	}

	robot.want(t, update(pods+"/p/status", `status: {phase: Running}`), http.StatusOK)
	if !activity().Workloads {
		t.Error("a running pod is no workload")
	}
	robot.want(t, remove(pods+"/p"), http.StatusOK)
	robot.want(t, post("/api/v1/nodes", `metadata: {name: hosts, labels: {apistack.dev/host-node: "true"}}`), http.StatusCreated)
	if activity().Workloads {
		t.Error("a node of the host's is a workload")
	}
	robot.want(t, post(pods, `{metadata: {name: bound}, spec: {nodeName: hosts, containers: [{name: c, image: i}]}}`), http.StatusCreated)
	if !activity().Workloads {
		t.Error("a pod that the host may start is no workload")
	}
	robot.want(t, update(pods+"/bound/status", `status: {phase: Succeeded}`), http.StatusOK)
	if activity().Workloads {
		t.Error("a pod that has finished is a workload")
	}
	robot.want(t, post("/api/v1/nodes", `metadata: {name: node}`), http.StatusCreated)
	if !activity().Workloads {
		t.Error("a node is no workload")
	}

	watching, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() { _, _ = s.admin.do(watching, get("/api/v1/namespaces?watch=1")) }) // It ends by being cancelled.
	awaitIdle := func(want bool) {
		t.Helper()
		waitUntil(t, func(context.Context) error {
			if got := activity(); !got.Used || (got.IdleMillis > 0) != want {
				return fmt.Errorf("the activity is %+v", got)
			}
			return nil
		})
	}
	awaitIdle(false)
	stop()
	watcher.Wait()
	awaitIdle(true)
}
