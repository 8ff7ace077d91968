package workload

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/serverconfig"
)

// ExportLabel marks the Services of services.toHost.
const ExportLabel = "apistack.dev/export"

// Exports are the Services of the tenant's that its stack's namespace may call.
func Exports(spec v1alpha1.HostWorkloads) (exports []types.NamespacedName) {
	for _, mapping := range serverconfig.HostServices(spec).ToHost {
		exports = append(exports, serverconfig.TenantService(mapping.Name))
	}
	return exports
}

// ExportServices give those their names. They are aliases, since the copies come and go with the tenant's Services.
func (s Stack) ExportServices(spec v1alpha1.HostWorkloads) (aliases []*corev1ac.ServiceApplyConfiguration) {
	for _, mapping := range serverconfig.HostServices(spec).ToHost {
		own := serverconfig.TenantService(mapping.Name)
		target := translate.Name(own.Namespace, own.Name) + "." + s.WorkloadNamespace() + ".svc." + cmp.Or(s.platform.Domain, "cluster.local")
		aliases = append(aliases, owned(s.Owner, Syncer, corev1ac.Service(mapping.As, s.namespace)).WithLabels(map[string]string{ExportLabel: "true"}).
			WithSpec(corev1ac.ServiceSpec().WithType(corev1.ServiceTypeExternalName).WithExternalName(target)))
	}
	return aliases
}

// ImportOf describes a Service in the stack's namespace to the tenant, which knows it by another name.
func (s Stack) ImportOf(service *corev1.Service, as types.NamespacedName) translate.Import {
	imported := translate.Import{As: as, Host: s.host(service.Name), ClusterIP: cmp.Or(service.Spec.ClusterIP, corev1.ClusterIPNone)}
	for _, port := range service.Spec.Ports {
		shown := corev1.ServicePort{Name: port.Name, Protocol: port.Protocol, AppProtocol: port.AppProtocol, Port: port.Port, TargetPort: intstr.FromInt32(port.Port)}
		if as == translate.API {
			shown.TargetPort = intstr.FromInt32(APIServerPort) // The server would put it back.
		}
		imported.Ports = append(imported.Ports, shown)
	}
	return imported
}

// ReservesService says whether a Service of the stack's own has a name, or may come to have it.
func (s Stack) ReservesService(name string) bool {
	return name == s.Name(APIServer) || name == s.Name(Syncer) || strings.HasPrefix(name, s.Name(Etcd))
}
