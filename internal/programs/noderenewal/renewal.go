package noderenewal

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// LeaseName is that of the Lease in kube-system whose holder is being renewed. A DaemonSet would not pace its first pods,
// and would hold up all updates for a node that is down.
const LeaseName = "apistack-node-renewer"

const retryInterval = 3 * time.Second

// A renewal brings a machine to the CA that has signed since a time. It may be cut short at any point.
type renewal struct {
	Machine
	issuer string
	since  time.Time
	// renewed ends the tries for that issuer. The stack may have moved on to another, and be about to replace this pod.
	renewed atomic.Bool
}

// run returns once nothing is left to do. To exit sooner would add the kubelet's growing pauses to a wait for a disruption
// budget.
func (r *renewal) run(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		name, step, err := r.next(ctx)
		if step != nil {
			err = inTurn(ctx, name, func(ctx context.Context) {
				_ = wait.PollUntilContextCancel(ctx, retryInterval, true, r.takeStep) // If the turn is lost, there is another round.
			})
		}
		if err != nil {
			klog.InfoS("Cannot go on yet", "cause", err)
		}
		return step == nil && err == nil, nil
	})
}

func (r *renewal) takeStep(ctx context.Context) (done bool, _ error) {
	_, step, err := r.next(ctx)
	if step != nil {
		err = step(ctx)
	}
	if err != nil {
		klog.InfoS("Not done yet", "cause", err)
	}
	return step == nil && err == nil, nil
}

// next returns the node's name and what to do on it, which is nil once all is done.
func (r *renewal) next(ctx context.Context) (name string, step func(context.Context) error, _ error) {
	n, err := r.open()
	if err != nil {
		return "", nil, err
	}
	current, err := r.isCurrent(ctx, n)
	if err != nil {
		return "", nil, err
	} else if !current {
		return n.name, func(ctx context.Context) error {
			err := n.renewAndRestart(ctx)
			r.renewed.Store(err == nil)
			return err
		}, nil
	}
	pods, err := outdatedPods(ctx, n.stack, n.name, r.since)
	if len(pods) == 0 {
		return n.name, nil, err
	}
	return n.name, func(ctx context.Context) error { return evictOne(ctx, n.stack, pods) }, nil
}

// inTurn runs work while no other node does.
func inTurn(ctx context.Context, node string, work func(context.Context)) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	const renewDeadline = 40 * time.Second
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, metav1.NamespaceSystem, LeaseName, resourcelock.ResourceLockConfig{Identity: node}, config, renewDeadline)
	if err != nil {
		return err
	}
	ctx, release := context.WithCancel(ctx)
	defer release()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: time.Minute, RenewDeadline: renewDeadline, RetryPeriod: retryInterval, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(ctx context.Context) { work(ctx); release() }, OnStoppedLeading: func() {}},
	})
	return nil
}

// unfinished is a file that is there from before the first change until the kubelet is back.
func (m Machine) unfinished() string { return filepath.Join(m.CertDir, "apistack-renewal-unfinished") }

func (r *renewal) isCurrent(ctx context.Context, n *node) (bool, error) {
	if _, err := os.Stat(n.unfinished()); err == nil {
		return false, nil
	}
	published, err := n.publishedCAs(ctx)
	if err != nil {
		return false, err
	}
	trusted, err := os.ReadFile(n.ClientCA)
	if err != nil {
		return false, err
	}
	own, err := n.stack.CoreV1().Nodes().Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the Node: %w", err)
	}
	report := nodereport.Node{
		Created: own.CreationTimestamp.Time, Renewed: own.Annotations[nodereport.RenewedAnnotation], Credential: nodereport.CredentialOf(n.cert, time.Now()),
	}
	return bytes.Equal(published, trusted) && (r.renewed.Load() || report.Has(r.issuer, r.since)), nil
}

func (n *node) renewAndRestart(ctx context.Context) error {
	// A kubelet that cannot be found must not cost a certificate at each try.
	kubelet, err := peerOf(ctx, KubeletSocket)
	if err != nil {
		return fmt.Errorf("finding the kubelet: %w", err)
	}
	if err := os.WriteFile(n.unfinished(), nil, 0o600); err != nil {
		return err
	}
	if err := n.renew(ctx); err != nil {
		return err
	}
	klog.InfoS("Renewed the node; stopping its kubelet, for systemd to start again", "pid", kubelet.Pid)
	if err := kubelet.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stopping the kubelet: %w", err)
	}
	if err := awaitSuccessor(ctx, KubeletSocket, kubelet.Pid); err != nil {
		return err
	}
	return os.Remove(n.unfinished())
}

// awaitSuccessor returns once another process listens on the socket. Until then this node keeps its turn, so that a kubelet
// which nothing starts again is the only one to be stopped.
func awaitSuccessor(ctx context.Context, socket string, pid int) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, false, func(ctx context.Context) (bool, error) {
		if next, err := peerOf(ctx, socket); err == nil && next.Pid != pid {
			return true, nil
		}
		klog.InfoS("Waiting for the kubelet to be started again")
		return false, nil
	})
}
