// Package hostadmission asks the syncer about each write that concerns the management cluster. So a Service gets the
// address that it has there, and its author hears at once of whatever will have no effect.
//
// It is no plugin: neither the stack's spec nor its administrator can turn it off, or have a mutation follow it.
package hostadmission

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/transport"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"

	"apistack.dev/apistack/internal/programs/workloadproxy"
)

// A write waits long for an address, and briefly for warnings.
const addressTimeout, warningTimeout = 10 * time.Second, 2 * time.Second

// errOutdated comes from a syncer of an earlier release, which an upgrade replaces after the server.
var errOutdated = errors.New("the syncer is being upgraded")

type caller struct {
	*admission.Handler
	url       string
	client    *http.Client
	nodePorts utilnet.PortRange
}

// Attach has a server ask the syncer at an address, after all of its mutating plugins.
func Attach(config *server.Config, address string, identity *transport.Config, nodePorts utilnet.PortRange) error {
	authenticated, err := transport.New(identity)
	if err != nil {
		return err
	}
	config.AdmissionControl = admission.NewChainHandler(config.AdmissionControl, &caller{
		Handler: admission.NewHandler(admission.Create, admission.Update),
		url:     "https://" + address + workloadproxy.AdmitPath, client: &http.Client{Transport: authenticated}, nodePorts: nodePorts,
	})
	return nil
}

// Admit lets a write through unchecked if the syncer is away, unless it would leave a Service with an address that
// never answers.
func (c *caller) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	object, ok := a.GetObject().(metav1.Object)
	if !ok || a.GetSubresource() != "" || !workloadproxy.Judges(a.GetKind().GroupKind()) || a.GetUserInfo().GetName() == user.APIServerUser {
		return nil
	}
	service, isService := object.(*core.Service)
	if !isService && metav1.GetControllerOfNoCopy(object) != nil || object.GetDeletionTimestamp() != nil {
		return nil // Nobody would read a warning.
	}
	old, _ := a.GetOldObject().(*core.Service)
	timeout, essential := warningTimeout, isService && needsAddress(service, old)
	if essential {
		timeout = addressTimeout
	}
	if isService && service.Name == "" && service.GenerateName != "" {
		service.Name = names.SimpleNameGenerator.GenerateName(service.GenerateName) // The copy's name follows from it.
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := c.ask(ctx, a)
	switch {
	case err != nil && essential && !errors.Is(err, errOutdated):
		// Clients repeat a request that is answered so.
		refusal := apierrors.NewServiceUnavailable("the host has not given the Service an address: " + err.Error())
		refusal.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 2}
		return refusal
	case err != nil:
		warning.AddWarning(ctx, "", "it was not checked whether the host can do all that this asks for: "+err.Error())
		return nil
	case answer.Refusal != "":
		return admission.NewForbidden(a, errors.New(answer.Refusal))
	}
	for _, text := range answer.Warnings {
		warning.AddWarning(ctx, "", text)
	}
	if isService && answer.Assigned != nil {
		assign(service, answer.Assigned)
	}
	return nil
}

// needsAddress says whether the server would pick one. old may be nil.
func needsAddress(service, old *core.Service) bool {
	return service.Spec.Type != core.ServiceTypeExternalName && service.Spec.ClusterIP == "" && (old == nil || old.Spec.ClusterIP == "")
}

func assign(service *core.Service, assigned *workloadproxy.Assigned) {
	spec := &service.Spec
	if assigned.ClusterIP != "" {
		spec.ClusterIP, spec.ClusterIPs = assigned.ClusterIP, []string{assigned.ClusterIP}
	}
	for i := range min(len(spec.Ports), len(assigned.NodePorts)) {
		spec.Ports[i].NodePort = cmp.Or(spec.Ports[i].NodePort, assigned.NodePorts[i])
	}
	spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, assigned.HealthCheckNodePort)
}

func (c *caller) ask(ctx context.Context, a admission.Attributes) (answer workloadproxy.Response, _ error) {
	body, err := c.encode(a)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header["Idempotency-Key"] = nil // The transport then repeats it, if a syncer has left an idle connection.
	response, err := c.client.Do(request)
	if err != nil {
		return answer, fmt.Errorf("asking the syncer: %w", err)
	}
	defer func() { _ = response.Body.Close() }() // It was only read.
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return answer, fmt.Errorf("asking the syncer: %w", err)
	case response.StatusCode == http.StatusNotFound:
		return answer, errOutdated
	case response.StatusCode != http.StatusOK:
		return answer, errors.New(string(bytes.TrimSpace(text)))
	}
	return answer, json.Unmarshal(text, &answer)
}

func (c *caller) encode(a admission.Attributes) (_ []byte, err error) {
	codec := legacyscheme.Codecs.LegacyCodec(legacyscheme.Scheme.PrioritizedVersionsForGroup(a.GetKind().Group)...)
	request := workloadproxy.Request{User: a.GetUserInfo().GetName(), DryRun: a.IsDryRun(), NodePortRange: c.nodePorts}
	if request.Object, err = runtime.Encode(codec, a.GetObject()); err == nil && a.GetOperation() == admission.Update {
		request.OldObject, err = runtime.Encode(codec, a.GetOldObject())
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(request)
}
