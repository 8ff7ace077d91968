package gitops

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"apistack.dev/apistack/test/harness"
)

const operatorNamespace = "apistack-system"

func helm(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Path: harness.Tool(t, "helm"), Args: append(args, "--namespace", operatorNamespace), Dir: harness.Root(t)}.Run(t)
}

func mustHelm(t *testing.T, args ...string) string {
	t.Helper()
	result := helm(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("helm %q: %s", args, result.Stderr)
	}
	return result.Stdout
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, flag string
		refused    bool
		has, lacks []string
	}{
		{
			name: "defaults", flag: "--set=replicas=1",
			has:   []string{"--max-concurrent-upgrades=3\n"},
			lacks: []string{"--watch-namespaces", "--network-polic", "--image-pull-secrets", "monitoring.coreos.com", "apistack-dashboard"},
		},
		{
			name: "every option", flag: "--values=examples/values.yaml",
			has: []string{
				"--watch-namespaces=team-a,team-b\n", "--image-pull-secrets=registry\n", "--max-concurrent-upgrades=5\n", "--network-policies\n",
				`"--network-policy-clients=kubernetes.io/metadata.name in (flux-system,argocd)"`,
				"name: apistack-operator-metrics", "name: apistack-gateway-metrics", "honorLabels: true",
				"alert: ApiStackGatewayDown", "{{ $labels.stack }}", "apistack.json:",
			},
		},
		{
			name: "no gateway to monitor", flag: "--set=gateway.enabled=false,monitoring.alerts.enabled=true,monitoring.serviceMonitors.enabled=true",
			has: []string{"ApiStackOperatorDown"}, lacks: []string{"apistack-gateway"},
		},
		{
			name: "stacks to monitor", flag: "--set=monitoring.stacks.enabled=true,monitoring.serviceMonitors.enabled=true",
			has: []string{"--stack-metrics", "kind: PodMonitor"},
		},
		{name: "ranges of the cluster", flag: "--set=managementCIDRs={11.0.0.0/8,3ffe::/48}", has: []string{"--management-cidrs=11.0.0.0/8,3ffe::/48"}},
		{name: "another port for the webhook", flag: "--set=webhook.port=10250", has: []string{"--webhook-bind-address=:10250", "containerPort: 10250"}},
		{
			name: "load balancers without the PROXY protocol", flag: "--set=gateway.proxyProtocol.sources={10.0.0.0/24}",
			refused: true, has: []string{"needs gateway.proxyProtocol.enabled"},
		},
		{
			name: "an alert left out", flag: "--set=monitoring.alerts.enabled=true,monitoring.alerts.disabled={ApiStackStalled}",
			has: []string{"ApiStackUnavailable"}, lacks: []string{"ApiStackStalled"},
		},
		{
			name: "an unknown alert", flag: "--set=monitoring.alerts.enabled=true,monitoring.alerts.disabled={Stalled}",
			refused: true, has: []string{"monitoring.alerts.disabled: there is no alert named Stalled"},
		},
		{name: "two namespaces as one", flag: `--set-json=watchNamespaces=["a,b"]`, refused: true, has: []string{"watchNamespaces"}},
		{name: "no mode Host", flag: "--set=hostMode.enabled=false", has: []string{"--host-mode=false\n", "- statefulsets\n"}, lacks: []string{"pods/exec", "- rolebindings\n"}},
		{
			name: "what mode Host is permitted", flag: "--set=hostMode.allowPrivileged=true,hostMode.runtimeClasses={a,b},hostMode.drainGrace=1h30m",
			has: []string{"--host-allow-privileged\n", "--host-runtime-classes=a,b\n", "--host-drain-grace=1h30m\n"},
		},
		{name: "a grace without a unit", flag: "--set-string=hostMode.drainGrace=10", refused: true, has: []string{"drainGrace"}},
		{name: "values from before the switch", flag: "--set=hostMode=null", has: []string{"pods/exec"}, lacks: []string{"--host-mode"}},
		{name: "no upgrades", flag: "--set=upgrades.maxConcurrent=0", has: []string{"--max-concurrent-upgrades=0\n"}},
		{name: "a negative number", flag: "--set=upgrades.maxConcurrent=-1", refused: true, has: []string{"maxConcurrent"}},
		{name: "a misspelt value", flag: "--set=networkPolicies.enable=true", refused: true, has: []string{"networkPolicies", "enable"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := helm(t, "template", "apistack", "charts/apistack", test.flag)
			if refused := result.ExitCode != 0; refused != test.refused {
				t.Fatalf("got exit code %d: %s", result.ExitCode, result.Stderr)
			}
			for _, text := range slices.Concat(test.has, test.lacks) {
				if got, want := strings.Contains(result.Stdout+result.Stderr, text), slices.Contains(test.has, text); got != want {
					t.Errorf("the output has %q: got %t, want %t\n%s", text, got, want, result.Stderr)
				}
			}
		})
	}
}

func TestChartKeepsCRDsCurrent(t *testing.T) {
	t.Parallel()
	server := harness.Up(t, harness.Manifest("storage: {ephemeral: {}}"))
	kubeconfig := "--kubeconfig=" + server.Kubeconfig
	shortNames := func() string {
		return kubectl(t, server, "get", "crd", "apiserverstacks.apistack.dev", "-o", "jsonpath={.spec.names.shortNames}")
	}

	older := t.TempDir()
	must(t, os.CopyFS(older, os.DirFS(filepath.Join(harness.Root(t), "charts", "apistack"))))
	crd := filepath.Join(older, "generated", "crds", "apistack.dev_apiserverstacks.yaml")
	text, err := os.ReadFile(crd)
	must(t, err)
	must(t, os.WriteFile(crd, []byte(strings.Replace(string(text), "- stacks\n", "- older\n", 1)), 0o600))

	mustHelm(t, "install", "apistack", older, "--create-namespace", kubeconfig)
	if got := shortNames(); got != `["stack","older"]` {
		t.Fatalf("the older chart gave the short names %s", got)
	}
	kubectl(t, server, "wait", "--for=condition=Established", "--timeout="+harness.Timeout.String(), "crd", "--all")
	kubectl(t, server, "apply", "-k", "config/samples")

	mustHelm(t, "upgrade", "apistack", "charts/apistack", "--set=replicas=2", kubeconfig)
	mustHelm(t, "uninstall", "apistack", kubeconfig)
	if got := shortNames(); got != `["stack","stacks"]` {
		t.Errorf("the upgrade left the short names %s", got)
	}
	if got := kubectl(t, server, "get", "crd/apiserverstacks.apistack.dev", "apiserverstack/demo", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}"); got != "" {
		t.Errorf("uninstalling deleted the CRD or the stack, at %s", got)
	}
	mustHelm(t, "install", "apistack", "charts/apistack", kubeconfig)
}

func TestWatchNamespaces(t *testing.T) {
	t.Parallel()
	server := harness.Up(t, harness.Manifest("storage: {ephemeral: {}}"))
	kubeconfig := "--kubeconfig=" + server.Kubeconfig
	kubectl(t, server, "create", "namespace", "watched")
	mustHelm(t, "install", "apistack", "charts/apistack", "--create-namespace", kubeconfig)
	kubectl(t, server, "wait", "--for=condition=Established", "--timeout="+harness.Timeout.String(), "crd", "--all")

	unrestricted := map[string][]rbacv1.PolicyRule{}
	for _, account := range []string{"apistack-operator", "apistack-gateway"} {
		role, err := server.Client.RbacV1().ClusterRoles().Get(t.Context(), account, metav1.GetOptions{})
		must(t, err)
		unrestricted[account] = role.Rules
	}
	mustHelm(t, "upgrade", "apistack", "charts/apistack", "--set=watchNamespaces={watched}", kubeconfig)

	for account, rules := range unrestricted {
		harness.Eventually(t, account+" to have its rights in just the watched namespaces", func() error {
			clusterScoped := strings.Fields(kubectl(t, server, "api-resources", "--namespaced=false", "-o", "name"))
			got, want := map[authorizationv1.ResourceAttributes]bool{}, wantedAccess(rules, clusterScoped)
			for request := range want {
				got[request] = allowed(t, server, account, request)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				return fmt.Errorf("is a cluster-scoped resource missing from the chart's _namespaces.tpl? (-want +got)\n%s", diff)
			}
			return nil
		})
	}
	if !allowed(t, server, "apistack-operator", authorizationv1.ResourceAttributes{Namespace: "default", Verb: "create", Group: "events.k8s.io", Resource: "events"}) {
		t.Error("the operator cannot record the Events of a DataStore")
	}

	webhooks, err := server.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "apistack", metav1.GetOptions{})
	must(t, err)
	if got := metav1.FormatLabelSelector(webhooks.Webhooks[0].NamespaceSelector); got != "kubernetes.io/metadata.name in (apistack-system,watched)" {
		t.Errorf("the webhook selects the namespaces %s", got)
	}
}

// wantedAccess says, for all that the rules allow everywhere, where it should still be allowed. No namespace means all.
func wantedAccess(rules []rbacv1.PolicyRule, clusterScoped []string) map[authorizationv1.ResourceAttributes]bool {
	want := map[authorizationv1.ResourceAttributes]bool{}
	for _, rule := range rules {
		for _, path := range rule.Resources {
			request := authorizationv1.ResourceAttributes{Group: rule.APIGroups[0]}
			request.Resource, request.Subresource, _ = strings.Cut(path, "/")
			if len(rule.ResourceNames) > 0 {
				request.Name = rule.ResourceNames[0]
			}
			places := map[string]bool{"watched": true, operatorNamespace: true, "other": false, "": false}
			if slices.Contains(clusterScoped, strings.TrimSuffix(request.Resource+"."+request.Group, ".")) {
				places = map[string]bool{"": true}
			}
			for _, verb := range rule.Verbs {
				for namespace, allow := range places {
					request.Verb, request.Namespace = verb, namespace
					want[request] = allow && !onlyForHostMode(request)
				}
			}
		}
	}
	return want
}

func onlyForHostMode(request authorizationv1.ResourceAttributes) bool {
	return request.Group == rbacv1.GroupName || request.Group == "metrics.k8s.io" || request.Resource == "pods" && request.Subresource != "" || request.Resource == "namespaces" && request.Verb != "get" ||
		slices.Contains([]string{"limitranges", "resourcequotas", "serviceaccounts", "runtimeclasses"}, request.Resource)
}

func allowed(t *testing.T, server *harness.Stack, account string, request authorizationv1.ResourceAttributes) bool {
	t.Helper()
	review, err := server.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + operatorNamespace + ":" + account, ResourceAttributes: &request},
	}, metav1.CreateOptions{})
	must(t, err)
	return review.Status.Allowed
}
