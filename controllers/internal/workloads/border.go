package workloads

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// The Services of services.fromHost are not the operator's, and so not watched.
const importRecheck, missingImportRecheck = time.Minute, 10 * time.Second

// findImports returns those that exist, and what the tenant is told of them and of its API server's Service.
func (s *Subject) findImports(ctx context.Context, spec v1alpha1.HostWorkloads) (found []*corev1.Service, imports []translate.Import, _ error) {
	if s.APIService != nil {
		imports = append(imports, s.Render.ImportOf(s.APIService, translate.API))
	}
	for i, mapping := range serverconfig.HostServices(spec).FromHost {
		service, err := child.Get[corev1.Service](ctx, s.Live, s.Key.Namespace, mapping.Name)
		if err != nil {
			return nil, nil, fmt.Errorf("reading Service %s: %w", mapping.Name, err)
		}
		field := fmt.Sprintf("spec.workloads.host.services.fromHost[%d].name", i)
		if service == nil {
			s.Warn(fmt.Sprintf("%s: there is no Service %s in namespace %s", field, mapping.Name, s.Key.Namespace))
			s.RunAgainBy(s.Now.Add(missingImportRecheck))
			continue
		}
		if len(service.Spec.Selector) == 0 && len(s.Settings().AllowedEgress) == 0 {
			s.Warn(fmt.Sprintf("%s: Service %s selects no pods, so a private address behind it must be in spec.network.allowedEgress", field, mapping.Name))
		}
		s.RunAgainBy(s.Now.Add(importRecheck))
		found, imports = append(found, service), append(imports, s.Render.ImportOf(service, serverconfig.TenantService(mapping.As)))
	}
	return found, imports, nil
}

// ensureExports keeps the Services of services.toHost, and removes those that are no longer listed.
func (s *Subject) ensureExports(ctx context.Context, spec v1alpha1.HostWorkloads) error {
	var existing corev1.ServiceList
	var wanted []string
	err := s.Client.List(ctx, &existing, client.InNamespace(s.Key.Namespace), client.MatchingLabels(s.Render.Labels()), client.HasLabels{workload.ExportLabel})
	for i, alias := range s.Render.ExportServices(spec) {
		wanted = append(wanted, *alias.Name)
		live, failure := child.Find[corev1.Service](ctx, s.Children, *alias.Name)
		if s.Render.ReservesService(*alias.Name) {
			failure = outcome.Stalled(v1alpha1.ReasonNameTaken, "%q is the name of one of the stack's own Services", *alias.Name)
		} else if failure == nil {
			_, failure = child.Apply(ctx, s.Children, alias, live, corev1ac.ExtractService)
		}
		err = errors.Join(err, outcome.InField(fmt.Sprintf("spec.workloads.host.services.toHost[%d].as", i), failure))
	}
	for i := range existing.Items {
		if !slices.Contains(wanted, existing.Items[i].Name) {
			err = errors.Join(err, s.Children.Remove(ctx, &existing.Items[i]))
		}
	}
	return err
}
