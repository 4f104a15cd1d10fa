package compat

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// The steps are those of docs/client.md, with a local copy of the working tree in place of the public repository.
func TestAProgramOutsideTheCheckoutUsesTheClient(t *testing.T) {
	if installed == "" {
		t.Skip("run `make test-compat`; this needs git and Go's module proxy")
	}
	skipInSmoke(t)
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	f := &fixture{t: t, ctx: ctx}
	root, err := cluster.Root()
	f.must(err)
	scratch := t.TempDir()
	in := func(name ...string) string { return filepath.Join(scratch, filepath.Join(name...)) }
	run := func(dir string, env []string, command ...string) string {
		t.Helper()
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env = dir, env
		return strings.TrimSpace(f.run(cmd))
	}

	repository := []string{"GIT_DIR=" + in("klamm.git"), "GIT_WORK_TREE=" + root, "GIT_CONFIG_GLOBAL=" + os.DevNull}
	run(scratch, nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", in("klamm.git"))
	run(root, repository, "git", "add", "--all")
	run(root, repository, "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "Copy")
	run(scratch, nil, "git", "clone", "--quiet", in("klamm.git"), "checkout")
	run(in("checkout"), nil, "make", "install", "PREFIX="+in("prefix"))
	f.must(os.RemoveAll(in("checkout")))

	const klamm = "github.com/klamm-mq/klamm"
	user := []string{
		"GOWORK=off", "GOPRIVATE=" + klamm, "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + in("klamm.git") + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + klamm,
		// A cache of its own keeps this copy out of the developer's, which still serves the other modules.
		"GOMODCACHE=" + in("modules"), "GOFLAGS=-modcacherw -trimpath",
		"GOPROXY=file://" + run(root, nil, "go", "env", "GOMODCACHE") + "/cache/download," +
			run(root, nil, "go", "env", "GOPROXY"),
	}
	program := in("program")
	f.must(os.CopyFS(program, os.DirFS("testdata/outside")))
	run(program, user, "go", "mod", "init", "example.org/outside")
	run(program, user, "go", "get", klamm+"/client")
	run(program, user, "go", "build", ".")

	ports, err := cluster.ReservePorts(2)
	f.must(err)
	defer ports.Close()
	dev := f.spawn(exec.Command(in("prefix", "bin", "klamm"), "dev", "--brokers=1", "--data-dir", in("data"),
		"--console=off", "--port", strconv.Itoa(ports.Number), "--override", "group.initial.rebalance.delay.ms=0"))
	f.must(dev.WaitOutput(ctx, "Klamm is ready"))
	f.must(os.WriteFile(in("client.properties"), []byte("bootstrap.servers="+ports.Addr()), 0o600))
	if out := run(scratch, nil, in("program", "outside"), "client.properties"); out != "hello" {
		t.Errorf("the program printed %q", out)
	}
	f.must(dev.Signal(syscall.SIGTERM))
	_, err = dev.Wait(ctx)
	f.must(err)

	run(program, user, "go", "mod", "edit", "-exclude", klamm+"/shared@v0.0.0", "-exclude", klamm+"/controller@v0.0.0")
	run(program, user, "go", "get", klamm+"/client", klamm+"/shared", klamm+"/controller", klamm+"/broker/klammtest")
	run(program, user, "go", "test", ".")
}
