package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/server/flagz"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	"k8s.io/component-base/version/verflag"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

// maxEtcdQuota leaves room to add the reserve.
const maxEtcdQuota int64 = 1 << 62

// Options are kube-apiserver's options and ours.
type Options struct {
	*options.ServerRunOptions

	// AdmissionOrder is the order of the admission plugins, as [OrderAdmission] reads it.
	AdmissionOrder []string
	// ProbeAddress is the host and port of the plain HTTP listener for /livez and /readyz. Empty turns it off.
	ProbeAddress string
	// RestrictEgress limits the destinations that API objects name to public addresses and AllowedEgress.
	RestrictEgress bool
	// AllowedEgress holds the CIDRs that RestrictEgress lets through although they are not public.
	AllowedEgress []string
	// EtcdFenceKey is a key in etcd that pauses writes while it exists. Empty turns it off.
	EtcdFenceKey string
	// EtcdQuota is how many bytes of keys and values the server may keep in etcd. Zero turns it off.
	EtcdQuota int64
	// ActivityIgnoredUsers are those whose requests are no [Activity].
	ActivityIgnoredUsers []string
	// NodeTunnel reaches kubelets, pods and Services through agents on the nodes.
	NodeTunnel bool
	// ApproveKubeletCertificates approves the serving certificates that kubelets ask for their own addresses.
	ApproveKubeletCertificates bool
	// WorkloadProxy is the host and port of a proxy that stands for all kubelets, and connects to pods and Services.
	// WorkloadProxyCAFile holds the CAs by which it is known. It is shown the kubelet client certificate.
	WorkloadProxy, WorkloadProxyCAFile string
}

// NewOptions returns the defaults. The feature gates and the emulated version that they refer to are process-wide.
func NewOptions() *Options {
	return &Options{ServerRunOptions: options.NewServerRunOptions()}
}

// Flags returns every flag of kube-apiserver and ours, bound to o.
func (o *Options) Flags() cliflag.NamedFlagSets {
	sets := o.ServerRunOptions.Flags()

	fs := sets.FlagSet("apistack")
	fs.StringSliceVar(&o.AdmissionOrder, "admission-order", o.AdmissionOrder,
		`Enabled admission plugins in the order in which to run them. "*" stands for all the others, in the default order, `+
			"and is implied at the end. ResourceQuota and AlwaysDeny stay last unless named. "+
			"All mutating plugins run before all validating ones, whatever the order.")
	fs.StringVar(&o.ProbeAddress, "probe-address", o.ProbeAddress,
		"HOST:PORT on which to serve /livez and /readyz over plain HTTP, without authentication. "+
			"When it is set, the server waits for an etcd that is away instead of exiting.")
	fs.BoolVar(&o.RestrictEgress, "restrict-egress", o.RestrictEgress,
		"Let admission and conversion webhooks, APIServices, proxies and kubelet connections "+
			"reach only public addresses and those in --allowed-egress.")
	fs.StringSliceVar(&o.AllowedEgress, "allowed-egress", o.AllowedEgress,
		"CIDRs that --restrict-egress lets through although they are not public.")
	fs.StringVar(&o.EtcdFenceKey, "etcd-fence-key", o.EtcdFenceKey,
		"A key in etcd. While it exists, writes are answered with 429 and Retry-After; reads and watches go on.")
	fs.Int64Var(&o.EtcdQuota, "etcd-quota", o.EtcdQuota,
		"Bytes of keys and values under --etcd-prefix beyond which writes that add data are answered with 403. 0 means no limit.")
	fs.StringArrayVar(&o.ActivityIgnoredUsers, "activity-ignored-user", o.ActivityIgnoredUsers,
		"A user whose requests "+ActivityPath+" does not count. May be repeated.")
	fs.BoolVar(&o.NodeTunnel, "node-tunnel", o.NodeTunnel,
		"Serve konnectivity agents on the secure port, and reach kubelets, pods and Services through them.")
	fs.BoolVar(&o.ApproveKubeletCertificates, "approve-kubelet-certificates", o.ApproveKubeletCertificates,
		"Approve a kubelet's request for a serving certificate, if it names only addresses that are its node's alone.")
	fs.StringVar(&o.WorkloadProxy, "workload-proxy", o.WorkloadProxy,
		"HOST:PORT of apistack's syncer, through which to reach kubelets, pods and Services. It also gives Services their addresses.")
	fs.StringVar(&o.WorkloadProxyCAFile, "workload-proxy-ca-file", o.WorkloadProxyCAFile, "The CAs by which --workload-proxy is known.")

	global := sets.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, commandName, logs.SkipLoggingConfigurationFlags())

	o.Flagz = flagz.NamedFlagSetsReader{FlagSets: sets}
	return sets
}

// Complete applies the admission order and upstream's defaults, and validates the result. It opens no listener.
// Faults that validation finds come as one [utilerrors.Aggregate].
func (o *Options) Complete(ctx context.Context) (options.CompletedOptions, error) {
	errs := o.validate()
	if err := applyAdmissionOrder(o.Admission, o.AdmissionOrder); err != nil {
		errs = append(errs, fmt.Errorf("--admission-order: %w", err))
	}

	completed, err := o.ServerRunOptions.Complete(ctx)
	if err != nil {
		errs = append(errs, err)
	} else {
		errs = append(errs, completed.Validate()...)
	}
	if len(errs) > 0 {
		return options.CompletedOptions{}, utilerrors.NewAggregate(errs)
	}
	return completed, nil
}

func (o *Options) validate() []error {
	var errs []error
	if o.ProbeAddress != "" {
		_, port, err := net.SplitHostPort(o.ProbeAddress)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("--probe-address: %q is not HOST:PORT", o.ProbeAddress))
		}
	}
	if _, err := newEgressRule(o.AllowedEgress); err != nil {
		errs = append(errs, err)
	}
	if len(o.AllowedEgress) > 0 && !o.RestrictEgress {
		errs = append(errs, errors.New("--allowed-egress limits nothing without --restrict-egress"))
	}
	if (o.NodeTunnel || o.WorkloadProxy != "") && !o.RestrictEgress {
		errs = append(errs, errors.New("--node-tunnel and --workload-proxy need --restrict-egress"))
	}
	if o.WorkloadProxy != "" && (o.NodeTunnel || o.WorkloadProxyCAFile == "") {
		errs = append(errs, errors.New("--workload-proxy needs --workload-proxy-ca-file, and excludes --node-tunnel"))
	}
	if o.RestrictEgress && o.EgressSelector.ConfigFile != "" {
		errs = append(errs, errors.New("--restrict-egress cannot be combined with --egress-selector-config-file: "+
			"the far end of a tunnel resolves names, so the server cannot check the address"))
	}
	if o.EtcdQuota < 0 || o.EtcdQuota > maxEtcdQuota {
		errs = append(errs, fmt.Errorf("--etcd-quota: %d is not between 0 and %d", o.EtcdQuota, maxEtcdQuota))
	}
	if (o.EtcdFenceKey != "" || o.EtcdQuota != 0) && len(o.Etcd.EtcdServersOverrides) > 0 {
		errs = append(errs, errors.New("--etcd-fence-key and --etcd-quota cannot be combined with --etcd-servers-overrides: "+
			"they hold for one etcd only"))
	}
	return errs
}
