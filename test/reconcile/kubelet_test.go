//go:build linux

package reconcile

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/programs/transfer"
	"apistack.dev/apistack/test/harness"
)

// A fault keeps a pod from becoming ready. A pod has one if its faultAnnotation or the tag of its image says so.
type fault string

const (
	crashes, hangs, unpullable fault = "crashes", "hangs", "unpullable"
	// cutOff is the fault of a pod whose kubelet is not heard from.
	cutOff fault = "cut off"
	// losesLease is that of a controller manager that is starved, or has no API server.
	losesLease fault = "loses its lease"

	faultAnnotation = "test/fault"
)

func (w *world) faultOf(pod *corev1.Pod) fault {
	if f := w.faults[pod.Labels["app.kubernetes.io/component"]]; f != nil {
		return f(pod)
	}
	if strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+string(crashes)) {
		return crashes
	}
	return fault(pod.Annotations[faultAnnotation])
}

// A container is what runs for a pod.
type container struct {
	dir, address string
	stop         func()
	// exited is closed when a process has ended, with exitCode.
	exited   chan struct{}
	exitCode int
}

func ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// runKubelet takes each pod one step on.
func (w *world) runKubelet() {
	for _, pod := range all[*corev1.Pod](w) {
		c, f := w.containers[pod.UID], w.faultOf(pod)
		if f == cutOff {
			continue
		}
		if pod.DeletionTimestamp != nil {
			if c != nil {
				c.stop()
			}
			delete(w.containers, pod.UID)
			w.delete(pod, client.GracePeriodSeconds(0))
			continue
		}
		dir := filepath.Join(w.dir, string(pod.UID))
		if !w.mountVolumes(pod, dir) {
			continue
		}
		if c == nil && f == "" {
			if pod.Spec.Containers[0].Name == "apiserver" && w.seed(pod) != nil {
				continue
			}
			c = w.start(pod, dir)
			w.containers[pod.UID] = c
		}
		setStatus(w, pod, func() { w.describe(pod, c, f) })
	}
}

// volumeDir is where a volume of a pod is. A claim's lasts as long as the claim.
func (w *world) volumeDir(pod *corev1.Pod, name string) string {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; volume.Name == name && source != nil {
			if claim := find[*corev1.PersistentVolumeClaim](w, client.ObjectKey{Namespace: pod.Namespace, Name: source.ClaimName}); claim != nil {
				return filepath.Join(w.dir, string(claim.UID))
			}
		}
	}
	return filepath.Join(w.dir, string(pod.UID), name)
}

// mountVolumes brings a pod's files up to date, and says whether all that it mounts exists.
func (w *world) mountVolumes(pod *corev1.Pod, dir string) bool {
	w.check(os.MkdirAll(dir, 0o700))
	for _, volume := range pod.Spec.Volumes {
		files, exists := w.filesOf(pod.Namespace, volume)
		if !exists {
			return false
		}
		at := w.volumeDir(pod, volume.Name)
		w.check(os.MkdirAll(at, 0o700))
		for name, content := range files {
			if path := filepath.Join(at, name); !bytes.Equal(w.mounted[path], content) {
				w.mounted[path] = content
				w.check(os.WriteFile(path+".new", content, 0o600))
				w.check(os.Rename(path+".new", path))
			}
		}
	}
	return true
}

func (w *world) filesOf(namespace string, volume corev1.Volume) (files map[string][]byte, exists bool) {
	files = map[string][]byte{}
	switch {
	case volume.Secret != nil:
		secret := find[*corev1.Secret](w, client.ObjectKey{Namespace: namespace, Name: volume.Secret.SecretName})
		if secret == nil {
			return nil, false
		}
		if len(volume.Secret.Items) == 0 {
			maps.Copy(files, secret.Data)
		}
		for _, item := range volume.Secret.Items {
			files[item.Path] = secret.Data[item.Key]
		}
	case volume.ConfigMap != nil:
		configMap := find[*corev1.ConfigMap](w, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name})
		if configMap == nil {
			return nil, false
		}
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	case volume.PersistentVolumeClaim != nil:
		claim := find[*corev1.PersistentVolumeClaim](w, client.ObjectKey{Namespace: namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		return nil, claim != nil && claim.Status.Phase == corev1.ClaimBound
	}
	return files, true
}

// start returns once a container is ready or has exited, so that no run depends on how long that takes.
func (w *world) start(pod *corev1.Pod, dir string) *container {
	c := &container{dir: dir, address: newAddress(), stop: func() {}}
	// Peers look for a member before it is ready.
	setStatus(w, pod, func() { pod.Status.PodIP = c.address })
	switch pod.Spec.Containers[0].Command[1] {
	case "apiserver":
		c.stop = w.serveAPI(pod, c.address)
	case etcd.MemberCommand:
		w.execute(pod, c, "--durable=false", "--shutdown-delay=0s", "--address="+c.address+":2379", "--peer-address="+c.address+":2380", "--probe-address="+c.address+":2381")
		w.awaitAnswer(c, ":2381/readyz", "")
	case transfer.Command:
		w.execute(pod, c, "--address="+c.address+":8082", "--result-file="+filepath.Join(dir, "result"))
		if strings.Contains(pod.Spec.Containers[0].Args[0], `"inspect"`) {
			w.awaitAnswer(c, ":8082"+transfer.ProgressPath, `"done":true`)
		} else {
			<-c.exited
		}
	}
	return c
}

// execute runs this program in place of the image's.
func (w *world) execute(pod *corev1.Pod, c *container, overrides ...string) {
	var paths []string
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		for _, before := range []string{"=", `"`} {
			paths = append(paths, before+mount.MountPath, before+w.volumeDir(pod, mount.Name))
		}
	}
	args := []string{pod.Spec.Containers[0].Command[1]}
	for _, arg := range pod.Spec.Containers[0].Args {
		args = append(args, strings.NewReplacer(paths...).Replace(arg))
	}
	self, err := os.Executable()
	w.check(err)
	output, err := os.Create(filepath.Join(c.dir, "log"))
	w.check(err)
	ctx, kill := context.WithCancel(context.Background())
	process := exec.CommandContext(ctx, self, append(args, overrides...)...)
	process.Env, process.Stdout, process.Stderr = []string{nameServerVariable + "=" + nameServer, "TMPDIR=" + c.dir}, output, output
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.exited = make(chan struct{})
	c.stop = func() { kill(); <-c.exited }
	w.check(process.Start())
	go func() {
		_, _ = process.Wait(), output.Close() // The exit code tells.
		c.exitCode = process.ProcessState.ExitCode()
		close(c.exited)
	}()
}

func (w *world) awaitAnswer(c *container, target, text string) {
	for deadline := time.Now().Add(harness.Timeout); !c.hasExited(); time.Sleep(pause) {
		response, err := http.Get("http://" + c.address + target) //nolint:bodyclose // readAll does.
		if err == nil {
			if body, _ := readAll(response); response.StatusCode == http.StatusOK && strings.Contains(string(body), text) {
				return
			}
		}
		if time.Now().After(deadline) {
			output, _ := os.ReadFile(filepath.Join(c.dir, "log"))
			w.t.Fatalf("%s never answered: %v\n%s", target, err, output)
		}
	}
}

func (c *container) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// describe gives a pod the status of its container, which is nil if a fault has kept it from starting.
func (w *world) describe(pod *corev1.Pod, c *container, f fault) {
	now := metav1.NewTime(w.clock.Now())
	status := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image}
	phase := corev1.PodRunning
	switch {
	case f == unpullable:
		phase, status.State.Waiting = corev1.PodPending, &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}
	case f == crashes:
		status.RestartCount, status.State.Waiting = 2, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Message: "Error: it was told to crash", StartedAt: now, FinishedAt: now}
	case f == losesLease:
		status.RestartCount, status.State.Waiting = 5, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Message: "Error: leader election lost", StartedAt: now, FinishedAt: now}
	case c != nil && c.hasExited():
		result, _ := os.ReadFile(filepath.Join(c.dir, "result")) // Only a transfer leaves one.
		status.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: int32(c.exitCode), Message: string(result), StartedAt: now, FinishedAt: now}
		if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			phase = map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[c.exitCode == 0]
		}
	default:
		status.Ready, status.State.Running = f == "", &corev1.ContainerStateRunning{StartedAt: now}
	}
	if state := fmt.Sprint(phase, f, status.Ready, status.State.Terminated != nil); pod.Status.Message != state {
		pod.Status.Message, pod.Status.Phase, pod.Status.ContainerStatuses = state, phase, []corev1.ContainerStatus{status}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: now}}
		if status.Ready {
			pod.Status.Conditions[0].Status = corev1.ConditionTrue
		}
	}
}
