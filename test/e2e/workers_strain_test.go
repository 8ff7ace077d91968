package e2e

import (
	"strings"
	"testing"
	"time"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/test/harness"
)

func TestWorkersDrainTenStacks(t *testing.T) {
	gateway := installOnWorkers(t)
	store := newDataStore(t, "managed: {members: 3, size: 2Gi}")
	stacks, loads := make([]stack, 10), make([]*load, 10)
	for i := range stacks {
		stacks[i] = newStack(t)
		store.admit(t, stacks[i])
		stacks[i].run(t, "replicas: 2\n"+store.storage())
	}
	for i, s := range stacks {
		loads[i] = loadAs(t, dialling(s.admin(t), gateway), time.Second)
	}
	drained := stacks[0].busiestWorker(t)
	drain(t, drained)
	kubectl(t, "", "uncordon", drained)
	store.awaitReason(t, "Ready")
	for i, s := range stacks {
		s.awaitReady(t)
		wantConfigMapsAs(t, dialling(s.admin(t), gateway), loads[i].finish(t))
	}
}

func TestWorkersCarryOnWithAFullVolume(t *testing.T) {
	gateway, s := installOnWorkers(t), newStack(t)
	s.run(t, "replicas: 2\nstorage: {dedicated: {members: 3, size: 512Mi}}")
	config := dialling(s.admin(t), gateway)
	requests := loadAs(t, config, 4*loadInterval)
	full := s.pods(t, "etcd")[0]
	inVolume := func(script string) {
		volume := s.volumeOf(t, "data-"+strings.TrimSuffix(full.Name, "-0"))
		mustRun(t, harness.Command{Path: "bash", Env: []string{"ON_NODE=" + full.Spec.NodeName},
			Args: []string{"-c", `source "$0cluster.sh"; on_node sh -ec "cd $1; $2"`, scripts, volume, script}})
	}

	inVolume("! head -c 1G /dev/zero >filler")
	s.awaitCondition(t, v1alpha1.ConditionReady, v1alpha1.ReasonStorageFull, "volume")
	requests.tolerateFailures(t, "one member's full volume")
	inVolume("rm filler")
	s.awaitReady(t)
	requests.tolerateFailures(t, "its return")
	requests.stop()
	wantConfigMapsAs(t, config, requests.acknowledged())
}
