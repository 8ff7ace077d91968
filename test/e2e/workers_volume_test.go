package e2e

import (
	"strings"
	"testing"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/test/harness"
)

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
	s.awaitStalled(t, v1alpha1.ReasonStorageFull, "volume")
	requests.tolerateFailures(t, "one member's full volume")
	inVolume("rm filler")
	s.awaitReady(t)
	requests.tolerateFailures(t, "its return")
	requests.stop()
	wantConfigMapsAs(t, config, requests.acknowledged())
}
