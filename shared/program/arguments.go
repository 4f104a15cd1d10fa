package program

import (
	"flag"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/klamm-mq/klamm/shared/config"
)

type options struct {
	sources     config.Sources
	checkConfig bool
	checkReady  bool
	version     bool
}

func parseArguments(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.checkConfig, "check-config", false, "")
	flags.BoolVar(&o.checkReady, "check-ready", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	flags.Func("override", "", func(setting string) error {
		o.sources.Overrides = append(o.sources.Overrides, setting)
		return nil
	})
	// Kafka's script takes its flags after the file, where package flag stops.
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return o, err
		}
		if o.sources.File != "" || flags.Arg(0) == "" {
			name, _, _ := strings.Cut(flags.Arg(0), "=") // the value may be a password
			return o, fmt.Errorf("unexpected argument %q: give one file, and --override before each setting", name)
		}
		o.sources.File, args = flags.Arg(0), flags.Args()[1:]
	}
}

func (p Program) usage() string {
	purpose := "Runs a broker, or a broker and a controller in one process. With no settings it is a\n" +
		"cluster of one node on 127.0.0.1:9092 with its data in ./data.\n" +
		"To read segment files, see 'klamm-broker dump-log --help'."
	if p.Role == Controller {
		purpose = "Runs one voter of the metadata quorum. With no settings it is the only voter, on\n" +
			"127.0.0.1:9093 with its data in ./data."
	}
	return "Usage: " + p.Name + " [FILE] [--override KEY=VALUE]... [--check-config | --check-ready]\n\n" + purpose + `

  FILE                  a properties file with Apache Kafka's keys
  --override KEY=VALUE  set one key; may be repeated
  --check-config        print the settings or their mistakes; opens no port and no directory
  --check-ready         ask the running node with these settings if it is ready; status 0 if so
  --version             print the version
  --help                print this text

Overrides beat KAFKA_CFG_* variables, which beat KAFKA_* variables, which beat the file.
`
}

// release is set by the linker in `make dist`.
var release string

// version is the release, or what the go command stamped from the repository's tags.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
