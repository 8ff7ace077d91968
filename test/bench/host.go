package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
)

const hostingManifest = `
apiVersion: apistack.dev/v1alpha1
kind: ApiServerStack
metadata: {name: hosting, namespace: ` + dormitory + `}
spec: {storage: {dataStore: {name: bench}}, deletionPolicy: Delete, workloads: {mode: Host}}`

// measureHosting times a Deployment in a stack of mode Host, in turn with the same one on the host, and then weighs
// the syncer while it has a pod to look after.
func (l sleepLab) measureHosting(ctx context.Context, r *results) error {
	if err := applyAndWait(ctx, l.bin, hostingManifest, "Ready"); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "apistack-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	inside, err := l.kubeconfigFlag(ctx, "hosting", dir)
	if err != nil {
		return err
	}
	where := map[variant][]string{ours: {inside}}

	log.Printf("applying %d Deployments in a stack, and as many on its host", l.rounds)
	// One stays. It has also filled kubectl's cache of the stack's discovery, as that of the host's is.
	if err := applyAndWait(ctx, l.bin, fmt.Sprintf(busyboxManifest, 2*l.rounds), "Available", where[ours]...); err != nil {
		return err
	}
	for i, v := range alternate(l.rounds, ours, stock) {
		manifest, started := fmt.Sprintf(busyboxManifest, i), time.Now()
		if err := applyAndWait(ctx, l.bin, manifest, "Available", where[v]...); err != nil {
			return err
		}
		r.add(hostedRow, v, time.Since(started).Seconds())
		if err := deleteAndWait(ctx, l.bin, manifest, where[v]...); err != nil {
			return err
		}
	}

	sizes, err := l.idleMiB(ctx, dormitory, "syncer")
	for _, size := range sizes {
		r.add(syncerRow, ours, size)
	}
	return err
}

// kubeconfigFlag leads kubectl into a stack, through a file in a directory.
func (l sleepLab) kubeconfigFlag(ctx context.Context, stack, dir string) (string, error) {
	var secret corev1.Secret
	if err := l.cluster.Get(ctx, client.ObjectKey{Namespace: dormitory, Name: stack + "-kubeconfig"}, &secret); err != nil {
		return "", err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	return "--kubeconfig=" + kubeconfig, os.WriteFile(kubeconfig, secret.Data[v1alpha1.KubeconfigKey], 0o600)
}
