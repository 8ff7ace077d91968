package syncer

import (
	"os"

	"github.com/spf13/cobra"

	"apistack.dev/apistack/internal/programs/syncer/translate"
)

// NewHostsCommand returns what runs first in a tenant's pod that has a subdomain.
func NewHostsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    translate.HostsCommand + " HOSTNAME QUALIFIED",
		Short:  "Write this pod's /etc/hosts with the name that it has in its stack",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			kubelets, err := os.ReadFile(translate.KubeletHosts)
			if err != nil {
				return err
			}
			return os.WriteFile(translate.TenantHosts, []byte(translate.Hosts(string(kubelets), args[0], args[1])), 0o644) //nolint:gosec // Every user of the pod reads it.
		},
	}
}
