// Command apistack is the operator, the servers that it runs and the command line, in one binary.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"apistack.dev/apistack/internal/cli"
	"apistack.dev/apistack/internal/operator"
	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/programs/gateway"
	"apistack.dev/apistack/internal/programs/noderenewal"
	"apistack.dev/apistack/internal/programs/nodetunnel"
	"apistack.dev/apistack/internal/programs/role"
	"apistack.dev/apistack/internal/programs/syncer"
	"apistack.dev/apistack/internal/programs/transfer"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/tenantapi/bootstrap"
)

func main() {
	root := &cobra.Command{
		Use:           "apistack",
		Short:         "Declare and run Kubernetes API servers",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(cli.Commands()...)
	root.AddCommand(role.Commands()...)
	root.AddCommand(serverconfig.NewPreflightCommand())
	root.AddCommand(bootstrap.NewBuildCommand())
	root.AddCommand(etcd.NewMemberCommand())
	root.AddCommand(transfer.NewCommand())
	root.AddCommand(operator.NewCommand())
	root.AddCommand(gateway.NewCommand())
	root.AddCommand(nodetunnel.NewAgentCommand())
	root.AddCommand(noderenewal.NewCommand())
	root.AddCommand(syncer.NewCommand(role.AwaitKeys), syncer.NewHostsCommand())
	addVersion(root)

	os.Exit(cli.Execute(root, os.Args))
}
