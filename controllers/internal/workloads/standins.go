package workloads

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"apistack.dev/apistack/controllers/internal/pods"
	"apistack.dev/apistack/internal/programs/syncer/translate"
	"apistack.dev/apistack/internal/render/workload"
	"apistack.dev/apistack/internal/tenantapi"
	"apistack.dev/apistack/internal/tenantapi/nodereport"
)

// standIns are the collections in which a syncer keeps objects with translate.StandInLabel.
var standIns = []string{
	"/apis/apiregistration.k8s.io/v1/apiservices", "/apis/networking.k8s.io/v1/servicecidrs", "/apis/networking.k8s.io/v1/ingressclasses",
	"/apis/storage.k8s.io/v1/storageclasses", "/apis/node.k8s.io/v1/runtimeclasses",
	"/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", "/api/v1/namespaces/default/endpoints",
}

// A serviceList is what is needed of one. Decoding drops what does not fit, and a spec imports fewer.
type serviceList struct {
	Items [128]*struct {
		Metadata struct{ Namespace, Name string }
	}
}

// removeStandIns takes from the stack what showed it the host, once the syncer has stopped.
func (s *Subject) removeStandIns(ctx context.Context) error {
	identity, err := s.ServerTLS()
	if err != nil {
		return err
	}
	api, err := tenantapi.Connect("https://"+pods.Address(s.ServingPods()[0], workload.APIServerPort), identity)
	if err != nil {
		return err
	}
	defer api.Close()
	remove := func(path, label string) {
		request := api.Delete().AbsPath(path).Param("labelSelector", label)
		// An answer that is too large lists what has been deleted.
		if failure := request.Do(ctx).Error(); !apierrors.IsNotFound(failure) && !errors.Is(failure, tenantapi.ErrTooLarge) {
			err = errors.Join(err, failure)
		}
	}
	services, err := tenantapi.Read[serviceList](ctx,
		api.Get().AbsPath("/api/v1/services").Param("labelSelector", translate.StandInLabel).SetHeader("Accept", tenantapi.MetadataOnlyList))
	for _, service := range services.Items {
		if service != nil {
			remove("/api/v1/namespaces/"+service.Metadata.Namespace+"/services", translate.StandInLabel)
		}
	}
	remove("/api/v1/nodes", nodereport.StandInLabel)
	for _, path := range standIns {
		remove(path, translate.StandInLabel)
	}
	if err != nil {
		return fmt.Errorf("removing the host's nodes, classes and Services from the stack: %w", err)
	}
	s.Addons.Forget(s.Key) // Those of mode Nodes have endpoints of the same names.
	return nil
}
