package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/klamm-mq/klamm/client/internal/doctor"
)

var errTrouble = errors.New("the cluster needs attention")

func newDoctorCommand(target *target) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check from here the advertised addresses, security, the quorum, replication and transactions",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report := doctor.Examine(cmd.Context(), target.addresses(), target.franzOptions()...)
			switch err := target.output(cmd).show(report, func(w io.Writer) { printReport(w, report) }); {
			case !report.Reached && !report.Refused:
				return errUnreachable
			case !report.Healthy():
				return errTrouble
			default:
				return err
			}
		},
	}
}

func printReport(w io.Writer, r *doctor.Report) {
	if r.Reached {
		facts := newTable(w, "")
		facts.row("Cluster:", r.ClusterID)
		if r.Quorum != nil {
			facts.row("Quorum leader:", r.Quorum.Leader)
		}
		facts.row("Partitions:", r.Partitions)
		facts.Flush()
		table := newTable(w, "\nBROKER\tLISTENER\tADVERTISED\tFROM HERE")
		for _, e := range r.Endpoints {
			table.row(e.Broker, e.Listener, e.Address, cmp.Or(e.Problem, "ok"))
		}
		table.Flush()
		fmt.Fprintln(w)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%s: %s\n", f.Severity, printable(f.Summary))
		if f.Advice != "" {
			fmt.Fprintf(w, "  %s\n", printable(f.Advice))
		}
	}
	if r.Healthy() {
		fmt.Fprintln(w, "No problem found.")
	}
}
