// Package syncer runs a stack's pods on the management cluster, which here is the host, and the stack the tenant.
//
// It copies pods and what they need down into one namespace of the host, and their status and events back up. It also
// stands in for the kubelets, the DNS server and the metrics API that the tenant does not have, and shows the tenant what
// the operator tells of the host. It keeps no state: the name of a copy follows from that of its original.
package syncer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/memory"
	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// Command is the subcommand that runs a syncer.
const Command = "syncer"

// The ports of a syncer.
const (
	// GatePort is where the stack's API server reaches kubelets, pods and Services.
	GatePort  = 10250
	DNSPort   = 5353
	ProbePort = 8081
)

// drainTime is how long a syncer that has stopped syncing goes on answering, while its address leaves the Service.
const drainTime = 3 * time.Second

// Settings are all that a syncer is told. They are its one argument, as JSON.
type Settings struct {
	translate.Translator
	// PKIDir holds its files from the package pki.
	PKIDir string `json:"pkiDir"`
	// OwnHost and APIHost are the names of its Service and of the stack's.
	OwnHost string `json:"ownHost"`
	APIHost string `json:"apiHost"`
	// Elect is set if there is more than one syncer. A lone one could lose its lease, and DNS with it, for no gain: two
	// may overlap for a moment without harm.
	Elect bool `json:"elect,omitempty"`
}

// NewCommand returns the syncer. awaitKeys returns once the files in PKIDir are current.
func NewCommand(awaitKeys func() (stopped bool, _ error)) *cobra.Command {
	return &cobra.Command{
		Use:    Command + " SETTINGS",
		Short:  "Run a stack's pods in one namespace of this cluster",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var settings Settings
			if err := json.Unmarshal([]byte(args[0]), &settings); err != nil {
				return fmt.Errorf("reading the settings: %w", err)
			}
			if stopped, err := awaitKeys(); stopped || err != nil {
				return err
			}
			ctrl.SetLogger(klog.Background())
			defer klog.Flush()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			go memory.Manage(ctx)
			return run(ctx, settings)
		},
	}
}

func run(ctx context.Context, settings Settings) error {
	hostConfig, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("finding the host: %w", err)
	}
	tenantConfig, err := clientcmd.BuildConfigFromFlags("", filepath.Join(settings.PKIDir, pki.Kubeconfig))
	if err != nil {
		return fmt.Errorf("finding the stack: %w", err)
	}
	// The tenant decides how much there is to do, and the host is not the tenant's to load.
	hostConfig.RateLimiter, tenantConfig.QPS = flowcontrol.NewTokenBucketRateLimiter(100, 200), -1
	tenantConfig.WarningHandlerWithContext = rest.NoWarnings{} // They are of Endpoints, or the syncer's own.
	hostConfig.UserAgent, tenantConfig.UserAgent = "apistack-syncer", "apistack-syncer"

	s := &syncer{Translator: settings.Translator, apiHost: settings.APIHost, viewer: &viewer{key: client.ObjectKey{Namespace: settings.Namespace, Name: translate.ViewName}}}
	// To exit would add the kubelet's growing pauses to an outage.
	stopped := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := s.orient(ctx, hostConfig, tenantConfig, settings.OwnHost)
		if err != nil {
			klog.InfoS("Cannot start yet", "cause", err)
		}
		return err == nil, nil
	}) != nil
	if stopped {
		return nil //nolint:nilerr // The operator would take a failure for the fault of the revision.
	}

	manager, err := newManager(hostConfig, settings)
	if err != nil {
		return err
	}
	if err := s.connect(manager, tenantConfig); err != nil {
		return err
	}
	if err := errors.Join(s.index(ctx), s.addControllers(manager)); err != nil {
		return err
	}
	gate, err := newGate(s, hostConfig, settings.PKIDir)
	if err != nil {
		return err
	}
	names, err := newNameserver(s)
	if err != nil {
		return err
	}
	servers := &servers{run: []func(context.Context) error{gate.serve, names.serve}}
	if err := errors.Join(manager.Add(servers), manager.AddReadyzCheck("caches", servers.ready), manager.AddHealthzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return manager.Start(ctx)
}

// servers run on every syncer, elected or not. They answer from the caches, so they go on while either API is away.
type servers struct {
	run     []func(context.Context) error
	started atomic.Bool
}

func (*servers) NeedLeaderElection() bool { return false }

func (s *servers) Start(ctx context.Context) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	failed := make(chan error, len(s.run))
	for _, serve := range s.run {
		go func() { failed <- serve(serving) }()
	}
	s.started.Store(true)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		time.Sleep(drainTime)
		return nil
	}
}

func (s *servers) ready(*http.Request) error {
	if !s.started.Load() {
		return errors.New("the caches of the host and the stack are filling")
	}
	return nil
}
