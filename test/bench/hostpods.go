package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const fewPods, manyPods = 100, 1000

// crowdedManifest has its pods run by kwok, on a node that no other pod tolerates.
const crowdedManifest = `
apiVersion: apistack.dev/v1alpha1
kind: ApiServerStack
metadata: {name: crowded, namespace: ` + dormitory + `}
spec:
  storage: {dataStore: {name: bench}}
  deletionPolicy: Delete
  suspend: %t
  workloads: {mode: Host, host: {quota: {pods: 2000}, nodeSelector: {type: kwok}, tolerations: [{key: kwok, operator: Exists}]}}`

const kwokNodeManifest = `
apiVersion: v1
kind: Node
metadata: {name: kwok, labels: {type: kwok}}
spec: {taints: [{key: kwok, effect: NoSchedule}]}`

// measureHostedPods gives a stack pods while it has no syncer, and times a new one until they are all ready.
func (l sleepLab) measureHostedPods(ctx context.Context, r *results) error {
	dir, err := os.MkdirTemp("", "apistack-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	kwok, err := startProcess(ctx, dir, filepath.Join(l.bin, "kwok"), "--kubeconfig="+os.Getenv("KUBECONFIG"), "--config="+filepath.Join(l.bin, "kwok.yaml"),
		"--manage-single-node=kwok", "--node-lease-duration-seconds=40", "--cidr=10.250.0.1/16")
	if err != nil {
		return err
	}
	defer kwok.stop()
	if err := applyAndWait(ctx, l.bin, kwokNodeManifest, "Ready"); err != nil {
		return err
	}
	var seconds, sizes [2]float64
	for i, count := range []int{fewPods, manyPods} {
		log.Printf("syncing %d pods", count)
		if seconds[i], sizes[i], err = l.catchUp(ctx, dir, count); err != nil {
			return err
		}
		r.add(catchUpRow(count), ours, seconds[i])
		r.add(syncerMemoryRow(count), ours, sizes[i])
	}
	r.add(catchUpGrowthRow, ours, seconds[1]/seconds[0])
	r.add(syncerGrowthRow, ours, sizes[1]/sizes[0])
	return deleteAndWait(ctx, l.bin, kwokNodeManifest)
}

// catchUp makes a stack for some pods, and removes it.
func (l sleepLab) catchUp(ctx context.Context, dir string, count int) (seconds, size float64, _ error) {
	run := func(commands ...[]string) (err error) {
		for _, args := range commands {
			if err = kubectl(ctx, l.bin, "", args...); err != nil {
				break
			}
		}
		return err
	}
	if err := errors.Join(applyAndWait(ctx, l.bin, fmt.Sprintf(crowdedManifest, false), "Ready"), applyAndWait(ctx, l.bin, fmt.Sprintf(crowdedManifest, true), "Ready")); err != nil {
		return 0, 0, err
	}
	inside, err := l.kubeconfigFlag(ctx, "crowded", dir)
	if err != nil {
		return 0, 0, err
	}
	const beside, syncers = "--namespace=" + dormitory, "--selector=app.kubernetes.io/component=syncer"
	timeout := "--timeout=" + fleetPatience.String()
	await := func(field string) []string {
		return []string{inside, "wait", "deployment/crowd", fmt.Sprintf("--for=jsonpath={.status.%s}=%d", field, count), timeout}
	}
	if err := run(
		[]string{beside, "scale", "deployment/crowded-syncer", "--replicas=0"}, []string{beside, "wait", "pods", syncers, "--for=delete", timeout},
		[]string{inside, "create", "deployment", "crowd", "--image=none", fmt.Sprint("--replicas=", count)}, await("replicas"),
	); err != nil {
		return 0, 0, err
	}
	started := time.Now()
	if err := run([]string{beside, "scale", "deployment/crowded-syncer", "--replicas=1"}, await("readyReplicas")); err != nil {
		return 0, 0, err
	}
	seconds = time.Since(started).Seconds()
	sizes, err := l.idleMiB(ctx, dormitory, "syncer")
	if err != nil {
		return 0, 0, err
	}
	return seconds, slices.Max(slices.Collect(maps.Values(sizes))), run(
		[]string{beside, "delete", "stack", "crowded", timeout},
		[]string{"wait", "namespaces", "--selector=apistack.dev/stack-namespace=" + dormitory, "--for=delete", timeout})
}
