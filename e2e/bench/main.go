// Command bench measures Klamm beside Apache Kafka with one client and prints Markdown tables. Progress
// goes to standard error. docs/performance.md gives the method.
//
// Only one system is under load at a time, and whatever is written is read back and compared. It reads
// /proc, so it runs only on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options holds the flags.
type options struct {
	parts, systems, faults []string
	runs                   int
	trials, kafkaTrials    int
	records, keys, topics  int
	partitions             int
	requests, rawBytes     int
	ratePerSecond          int
	latencyTime, warmUp    time.Duration
	endToEndTime           time.Duration
	dir, beforeDir         string
	settings               map[string]string
}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 1 && children[os.Args[1]] != nil {
		if err := children[os.Args[1]](os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	o, err := parseFlags(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	// The client shares the cores with the servers, so it trades memory for fewer collections.
	debug.SetGCPercent(400)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags(args []string) (options, error) {
	o := options{settings: map[string]string{}}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	subset(flags, &o.parts, "parts", partNames()...)
	subset(flags, &o.systems, "systems", klamm, kafka, kafkaTuned)
	subset(flags, &o.faults, "faults", faultNames()...)
	flags.IntVar(&o.runs, "runs", 5, "runs of each system in every part but failover and compaction")
	flags.IntVar(&o.trials, "trials", 5, "trials of each fault for Klamm")
	flags.IntVar(&o.kafkaTrials, "kafka-trials", 3, "trials of each fault for each Kafka")
	flags.IntVar(&o.records, "records", 5_000_000, "records in a throughput run")
	flags.IntVar(&o.rawBytes, "bytes", 1_000_000_000, "bytes of values in a run with built batches")
	flags.IntVar(&o.requests, "requests", 300_000, "requests in a run with one record in each")
	flags.IntVar(&o.partitions, "partitions", 100_000, "partitions in wide, a multiple of 1000; crowded has a tenth")
	flags.IntVar(&o.topics, "topics", 1000, "topics in console, each with ten partitions; a group reads five")
	flags.IntVar(&o.keys, "keys", 10_000_000, "keys that upkeep compacts")
	flags.IntVar(&o.ratePerSecond, "rate", 20_000, "records a second in a latency run, a multiple of 1000")
	flags.DurationVar(&o.latencyTime, "latency-time", 3*time.Second, "length of a run of produce latency or transactions")
	flags.DurationVar(&o.endToEndTime, "end-to-end-time", 15*time.Second, "length of a run of end-to-end latency")
	flags.DurationVar(&o.warmUp, "warm-up", 30*time.Second, "least time under load before Kafka is measured, per node")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "folder for the servers' data")
	flags.StringVar(&o.beforeDir, "before", "", "`folder` with another build of Klamm, which runs wherever Kafka does")
	flags.Func("set", "a server setting for all systems, as `key=value`; repeatable", func(s string) error {
		key, value, ok := strings.Cut(s, "=")
		if !ok {
			return errors.New("want key=value")
		}
		o.settings[key] = value
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; -help lists the flags", flags.Arg(0))
	case min(o.runs, o.trials, o.kafkaTrials, o.records, o.keys, o.topics, o.requests, o.rawBytes) < 1,
		min(o.latencyTime, o.endToEndTime) < time.Millisecond:
		return o, errors.New("every count and every length of a run must be positive")
	case o.partitions < topicPartitions || o.partitions%topicPartitions != 0:
		return o, errors.New("-partitions must be a positive multiple of 1000")
	case o.ratePerSecond < 1000 || o.ratePerSecond%1000 != 0:
		return o, errors.New("-rate must be a positive multiple of 1000, as records leave every millisecond")
	case slices.Equal(o.systems, []string{kafkaTuned}) && !slices.Equal(o.parts, []string{"failover"}):
		return o, errors.New("kafka-tuned runs only in failover; add a system or give -parts failover")
	}
	return o, nil
}

// subset defines a flag that picks some of the choices, and by default all.
func subset(flags *flag.FlagSet, chosen *[]string, name string, choices ...string) {
	*chosen = choices
	all := strings.Join(choices, ",")
	flags.Func(name, "a `list` of some of "+all+" (default all)", func(list string) error {
		*chosen = strings.Split(list, ",")
		for _, choice := range *chosen {
			if !slices.Contains(choices, choice) {
				return fmt.Errorf("%q is none of %s", choice, all)
			}
		}
		return nil
	})
}

// run prints each part's tables as it ends. A part that fails does not cost the others.
func run(ctx context.Context, o options) error {
	systems, err := chooseSystems(ctx, o)
	if err != nil {
		return err
	}
	machine, err := describeMachine(systems)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n\nEach cell is a median, with the least and the greatest value in brackets.\n", machine)

	var errs []error
	for _, part := range parts {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		tables, err := part.runIfChosen(ctx, o, systems)
		for _, t := range tables {
			fmt.Printf("\n%s", t)
		}
		if err != nil {
			fmt.Println("\n**A part failed here, so runs are missing.**")
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
