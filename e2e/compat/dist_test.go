package compat

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
)

const distVersion = "v1.2.3-test"

var distPrograms = []string{"klamm", "klamm-broker", "klamm-controller"}

func TestDistArchivesHoldEachPlatformAndRunElsewhere(t *testing.T) {
	if installed == "" {
		t.Skip("this compiles for four platforms; run make test-compat")
	}
	skipInSmoke(t)
	dist, elsewhere := t.TempDir(), t.TempDir()
	outputOf(t, exec.Command("make", "-C", "../..", "dist", "DIST="+dist, "VERSION="+distVersion))
	sums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	if err != nil {
		t.Fatal(err)
	}
	for _, goos := range []string{"linux", "darwin"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			name := fmt.Sprintf("klamm-%s-%s-%s", distVersion, goos, goarch)
			archive := filepath.Join(dist, name+".tar.gz")
			data, err := os.ReadFile(archive)
			line := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(data), name)
			if err != nil || !strings.Contains(string(sums), line) {
				t.Fatalf("want %q (%v) in:\n%s", line, err, sums)
			}
			outputOf(t, exec.Command("tar", "-C", elsewhere, "-xzf", archive))
			bin := filepath.Join(elsewhere, name, "bin")
			wantBuiltWith(t, bin, "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0")
			if goos == runtime.GOOS && goarch == runtime.GOARCH {
				runUnpacked(t, bin)
			}
		}
	}
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func wantBuiltWith(t *testing.T, bin string, settings ...string) {
	for _, program := range distPrograms {
		info, err := buildinfo.ReadFile(filepath.Join(bin, program))
		if err != nil {
			t.Fatal(err)
		}
		for _, setting := range settings {
			if !strings.Contains(info.String(), "\t"+setting+"\n") {
				t.Errorf("%s in %s was not built with %s", program, bin, setting)
			}
		}
	}
}

// runUnpacked uses the programs with an empty PATH, from an empty directory.
func runUnpacked(t *testing.T, bin string) {
	ports, err := cluster.ReservePorts(4)
	if err != nil {
		t.Fatal(err)
	}
	defer ports.Close()
	ctx, dir := clustertest.Context(t), t.TempDir()
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, program), args...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=", "KLAMM_BOOTSTRAP_SERVER=" + ports.Addr()}
		return cmd
	}
	for i, flag := range []string{"version", "--version", "--version"} {
		if got := outputOf(t, command(distPrograms[i], flag)); !strings.Contains(got, " "+distVersion) {
			t.Errorf("%s is %q, want %s", distPrograms[i], got, distVersion)
		}
	}
	dev, err := cluster.Spawn(command("klamm", "dev", "--console=off", "--port", strconv.Itoa(ports.Number)), nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := dev.WaitOutput(ctx, "Ctrl-C stops"); err != nil {
		t.Fatal(err)
	}
	outputOf(t, command("klamm", "topics", "create", "t"))
	produce := command("klamm", "produce", "t")
	produce.Stdin = strings.NewReader("hello\n")
	outputOf(t, produce)
	if got := outputOf(t, command("klamm", "consume", "t", "--from-beginning", "--until-end")); got != "hello\n" {
		t.Errorf("consumed %q, want hello", got)
	}
	if err := dev.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if status, err := dev.Wait(ctx); err != nil || status != 0 {
		t.Errorf("klamm dev ended with %d (%v):\n%s", status, err, dev.Output())
	}
}
