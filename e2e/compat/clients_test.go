package compat

import (
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Both lists are in the order of the codecs' numbers in a batch's attributes.
var (
	codecs      = []string{"none", "gzip", "snappy", "lz4", "zstd"}
	franzCodecs = []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(),
		kgo.ZstdCompression(),
	}
)

// A client is a program that takes the commands in the package comment.
type client struct {
	name    string
	codecs  []string
	command func(f *fixture, args ...string) *exec.Cmd
}

var clients = []client{
	{"java", codecs, func(f *fixture, args ...string) *exec.Cmd { return f.java("Client", args...) }},
	{"kcat", codecs, kcat},
	{"kafka-python", codecs, python},
	{"kafkajs", codecs[:2], node}, // its other codecs are third-party plug-ins
}

func python(_ *fixture, args ...string) *exec.Cmd {
	interpreter := filepath.Join(installed, "venv", "bin", "python")
	return exec.Command(interpreter, append([]string{"clients/client.py"}, args...)...)
}

func node(_ *fixture, args ...string) *exec.Cmd {
	cmd := exec.Command("node", append([]string{"clients/client.js"}, args...)...)
	cmd.Env = []string{"NODE_PATH=" + filepath.Join(installed, "node_modules")}
	return cmd
}

// kcat translates the commands into kcat's flags.
func kcat(_ *fixture, args ...string) *exec.Cmd {
	bootstrap, topic := args[1], args[2]
	run := func(settings []string, flags ...string) *exec.Cmd {
		cmd := exec.Command("kcat", "-b", bootstrap)
		for _, setting := range settings {
			cmd.Args = append(cmd.Args, "-X", setting)
		}
		cmd.Args = append(cmd.Args, flags...)
		return cmd
	}
	if args[0] == "produce" {
		codec := args[3]
		return run(args[4:], "-P", "-t", topic, "-K", "\t", "-H", "codec="+codec,
			"-X", "compression.codec="+codec, "-X", "enable.idempotence=true", "-X", "linger.ms=200",
			"-X", "message.max.bytes=33554432")
	}
	group, count := args[3], args[4]
	return run(args[5:], "-q", "-G", group, "-c", count, "-f", `%p\t%o\t%h\t%k\t%s\n`,
		"-X", "auto.offset.reset=earliest", topic)
}
