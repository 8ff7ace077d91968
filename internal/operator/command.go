// Package operator is `apistack operator`: it runs the reconcilers and the webhook in one manager.
package operator

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"apistack.dev/apistack/controllers/apiserverstack"
	"apistack.dev/apistack/internal/internet"
	"apistack.dev/apistack/internal/programs/memory"
	"apistack.dev/apistack/internal/render/workload"
)

// maxDomain leaves room for the name and the namespace of any stack.
const maxDomain = 140

type options struct {
	image          workload.Image
	rolloutTimeout time.Duration
	drainGrace     time.Duration
	maxUpgrades    int
	watched        []string
	policies       apiserverstack.NetworkPolicies
	policyClients  string
	policyMonitors string
	ranges         []string
	platform       workload.Platform
	hostMode       bool
	leaderElect    bool
	namespace      string
	gateway        apiserverstack.Gateway

	metricsAddress, probeAddress, webhookAddress string
}

// NewCommand returns the operator subcommand.
func NewCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Reconcile the ApiServerStacks, DataStores and StackBackups of a cluster",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			ctrl.SetLogger(klog.Background())
			// gRPC warns of each connection to etcd that was not needed. The failure of one that was comes back as an error.
			grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, os.Stderr))
			defer klog.Flush()
			go memory.Manage(cmd.Context())
			return run(ctrl.SetupSignalHandler(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.image.Name, "image", "", "The apistack image that stacks run. It should be the operator's own.")
	flags.StringVar((*string)(&o.image.PullPolicy), "image-pull-policy", "", "The pull policy of that image: Always, IfNotPresent or Never.")
	flags.StringSliceVar(&o.image.PullSecrets, "image-pull-secrets", nil, "Secrets for pulling that image, which every pod looks for in its own namespace.")
	flags.IntVar(&o.maxUpgrades, "max-concurrent-upgrades", 3, "How many stacks take a new image at a time. 0 holds them all back.")
	flags.StringSliceVar(&o.watched, "watch-namespaces", nil, "The namespaces whose stacks are reconciled, besides the operator's own. The default is all.")
	flags.BoolVar(&o.hostMode, "host-mode", true, "Offer mode Host, which needs the rights to exec into any pod, and to write namespaces and Roles.")
	flags.BoolVar(&o.platform.Privileged, "host-allow-privileged", false, "Permit podSecurity: privileged in mode Host. Whoever may write a stack is then root on the nodes.")
	flags.StringSliceVar(&o.platform.RuntimeClasses, "host-runtime-classes", nil, "The RuntimeClasses that pods of mode Host may use.")
	flags.DurationVar(&o.drainGrace, "host-drain-grace", 10*time.Minute, "How long after a node is cordoned the disruption budgets of mode Host stop holding its pods.")
	flags.BoolVar(&o.policies.Enabled, "network-policies", false, "Give each stack and DataStore a NetworkPolicy.")
	flags.StringVar(&o.policyClients, "network-policy-clients", "", "A label selector of the namespaces that those let call any stack's API server.")
	flags.StringVar(&o.policyMonitors, "network-policy-monitors", "", "A label selector of the namespaces that those let read the metrics of API servers and etcd.")
	flags.StringSliceVar(&o.ranges, "management-cidrs", nil, "Public ranges that stacks must not reach, besides those of the cluster's Nodes and ServiceCIDRs.")
	flags.BoolVar(&o.platform.Scraped, "stack-metrics", false, "Have API servers serve /metrics on their probe port, without authentication.")
	flags.DurationVar(&o.rolloutTimeout, "rollout-timeout", 5*time.Minute, "How long a stack's pod may take to become ready before its revision counts as failed.")
	flags.BoolVar(&o.leaderElect, "leader-elect", false, "Reconcile only while holding a lease, so that several replicas can run.")
	flags.StringVar(&o.namespace, "namespace", os.Getenv("POD_NAMESPACE"), "The operator's own namespace, for DataStores, its lease and its webhook's Secret. The default is $POD_NAMESPACE.")
	flags.StringVar(&o.gateway.Service, "gateway-service", "", "The gateway's Service, in the operator's namespace. Without one, no stack sleeps.")
	flags.StringVar(&o.gateway.Domain, "gateway-domain", "", "A domain whose every name leads to the gateway. Each stack is then STACK.NAMESPACE.DOMAIN.")
	flags.Int32Var(&o.gateway.Port, "gateway-port", 443, "The port at which clients reach the gateway.")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "0", "Where to serve /metrics; 0 turns it off.")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", "0", "Where to serve /healthz and /readyz; 0 turns them off.")
	flags.StringVar(&o.webhookAddress, "webhook-bind-address", "", "Where to serve the validating webhook; empty turns it off.")

	logging := flag.NewFlagSet("logging", flag.ContinueOnError)
	klog.InitFlags(logging)
	flags.AddGoFlag(logging.Lookup("v"))
	return cmd
}

// complete parses what flags hold as text, and validates all.
func (o *options) complete() (err error) {
	o.gateway.Domain = strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(o.gateway.Domain, "*."), "."))
	if o.policyClients != "" {
		if o.policies.Clients, err = metav1.ParseToLabelSelector(o.policyClients); err != nil {
			return fmt.Errorf("--network-policy-clients: %w", err)
		}
	}
	if o.policyMonitors != "" {
		if o.platform.Monitors, err = metav1.ParseToLabelSelector(o.policyMonitors); err != nil {
			return fmt.Errorf("--network-policy-monitors: %w", err)
		}
	}
	if o.platform.Ranges, err = internet.ParseRanges(o.ranges); err != nil {
		return fmt.Errorf("--management-cidrs: %w", err)
	}
	for _, namespace := range o.watched {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("--watch-namespaces: %q is not the name of a namespace", namespace)
		}
	}
	if len(o.watched) > 0 {
		o.watched = sets.List(sets.New(o.watched...).Insert(o.namespace))
	}
	return o.validate()
}

func (o *options) validate() error {
	switch o.image.PullPolicy {
	case "", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever:
	default:
		return fmt.Errorf("--image-pull-policy: %q is not Always, IfNotPresent or Never", o.image.PullPolicy)
	}
	switch {
	case o.image.Name == "":
		return errors.New("--image is required: it names the image that stacks run")
	case o.maxUpgrades < 0:
		return errors.New("--max-concurrent-upgrades must not be negative")
	case o.drainGrace < 0:
		return errors.New("--host-drain-grace must not be negative")
	case o.rolloutTimeout <= 0:
		return errors.New("--rollout-timeout must be positive")
	case len(validation.IsValidPortNum(int(o.gateway.Port))) > 0:
		return fmt.Errorf("--gateway-port: %d is not a port", o.gateway.Port)
	case o.gateway.Domain != "" && o.gateway.Service == "":
		return errors.New("--gateway-domain needs --gateway-service")
	case o.gateway.Domain != "" && (len(validation.IsDNS1123Subdomain(o.gateway.Domain)) > 0 || len(o.gateway.Domain) > maxDomain):
		return fmt.Errorf("--gateway-domain: %q is not a DNS name of at most %d characters", o.gateway.Domain, maxDomain)
	case o.namespace == "":
		return errors.New("--namespace or $POD_NAMESPACE is required: it names the operator's own namespace")
	}
	return nil
}
