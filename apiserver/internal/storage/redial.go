package storage

import (
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"apistack.dev/apistack/internal/programs/etcd/redial"
)

// Redial has every client of etcd try a new connection when one gets no answer. Upstream's own would wait until the
// server's start has failed.
func Redial(c *storagebackend.TransportConfig) {
	if !slices.ContainsFunc(c.ServerList, func(endpoint string) bool { return strings.HasPrefix(endpoint, "unix") }) {
		c.EgressLookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return redial.Dial, nil }
	}
}
