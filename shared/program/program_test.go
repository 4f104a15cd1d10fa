package program

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if variable, _, _ := strings.Cut(entry, "="); strings.HasPrefix(variable, "KAFKA_") {
			_ = os.Unsetenv(variable) // It fails only for a name that cannot have been set.
		}
	}
	os.Exit(m.Run())
}

type fakeServer struct {
	done   chan struct{}
	err    error
	close  func() error
	closed bool
}

func (s *fakeServer) Done() <-chan struct{} { return s.done }
func (s *fakeServer) Err() error            { return s.err }

func (s *fakeServer) Close() error {
	s.closed = true
	if s.close == nil {
		return nil
	}
	return s.close()
}

func starting(start func(context.Context) (Server, error)) Program {
	p := Program{Name: "klamm-broker", Role: Broker}
	p.Start = func(ctx context.Context, _ map[string]string, _ *slog.Logger) (Server, error) {
		return start(ctx)
	}
	return p
}

func serving(s *fakeServer) Program {
	return starting(func(context.Context) (Server, error) { return s, nil })
}

type outcome struct {
	status         int
	stdout, stderr string
}

// runProgram sends each signal once the program has nothing left to do.
func runProgram(t *testing.T, p Program, signalCount int, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	signals, status := make(chan os.Signal), make(chan int)
	go func() { status <- p.run(args, &stdout, &stderr, signals) }()
	for range signalCount {
		<-time.After(signalEcho) // The clock is synctest's.
		signals <- syscall.SIGTERM
	}
	return outcome{<-status, stdout.String(), stderr.String()}
}

func (o outcome) want(t *testing.T, status int, stderrEnd string) {
	t.Helper()
	if o.status != status || !strings.HasSuffix(o.stderr, stderrEnd) {
		t.Errorf("got %+v, want status %d and standard error ending in %q", o, status, stderrEnd)
	}
}

func TestARealSignalClosesTheServerAndExitsWithZero(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{"klamm-broker", "--override", "logging.level=error"}
	for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		server := &fakeServer{}
		status := Main(starting(func(context.Context) (Server, error) {
			return server, syscall.Kill(os.Getpid(), s)
		}))
		if status != 0 || !server.closed {
			t.Errorf("%v: status %d, closed %v", s, status, server.closed)
		}
	}
}

func TestASignalDuringStartIsACleanExit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := starting(func(ctx context.Context) (Server, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		runProgram(t, p, 1).want(t, 0, "")
	})
}

func TestASecondSignalEndsAStuckShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan error)
		defer close(stuck)
		p := serving(&fakeServer{close: func() error { return <-stuck }})
		runProgram(t, p, 2).want(t, 1, "ended the shutdown early; the next start runs recovery\n")
	})
}

func TestASignalThatArrivesTwiceIsACleanShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := make(chan os.Signal)
		p := serving(&fakeServer{close: func() error { signals <- syscall.SIGTERM; return nil }})
		go func() { signals <- syscall.SIGTERM }()
		if status := p.run(nil, io.Discard, io.Discard, signals); status != 0 {
			t.Errorf("status %d", status)
		}
	})
}

func TestAFailedShutdownExitsWithOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := serving(&fakeServer{close: func() error { return errors.New("cannot sync") }})
		runProgram(t, p, 1).want(t, 1, "\nklamm-broker: cannot sync\n")
	})
}

func TestAStartErrorIsOneLine(t *testing.T) {
	p := starting(func(context.Context) (Server, error) { return nil, errors.New("the port is taken") })
	if got, want := runProgram(t, p, 0), (outcome{1, "", "klamm-broker: the port is taken\n"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAServerThatFailsIsClosedAndItsCauseComesLast(t *testing.T) {
	server := &fakeServer{done: make(chan struct{}), err: errors.New("every directory failed"),
		close: func() error { return errors.New("cannot sync") }}
	close(server.done)
	runProgram(t, serving(server), 0).want(t, 1, "cannot sync\"\nklamm-broker: every directory failed\n")
}

func TestStartGetsTheSettingsAndALoggerAtTheirLevel(t *testing.T) {
	file := filepath.Join(t.TempDir(), "c.properties")
	if err := os.WriteFile(file, []byte("node.id=1\nlogging.level=warn\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := Program{Name: "klamm-controller", Role: Controller}
	p.Start = func(ctx context.Context, settings map[string]string, logger *slog.Logger) (Server, error) {
		if logger.Enabled(ctx, slog.LevelInfo) || !logger.Enabled(ctx, slog.LevelWarn) {
			t.Error("the logger is not at level warn")
		}
		return nil, errors.New(settings["process.roles"] + settings["node.id"] + settings["broker.rack"])
	}
	runProgram(t, p, 0, "--override=broker.rack=a=b", file, "--override", "node.id=2").
		want(t, 1, ": controller2a=b\n")
}

func TestTheWrongRoleNamesTheRightProgram(t *testing.T) {
	runProgram(t, Program{Role: Controller}, 0, "--override", "process.roles=broker,controller").
		want(t, 1, "run this node with klamm-broker\n")
	runProgram(t, Program{Role: Broker}, 0, "--override", "process.roles=controller").
		want(t, 1, "run this node with klamm-controller\n")
}

func TestCheckConfigPrintsTheNodeAndStartsNothing(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	t.Setenv(heapVariable, `"-Xms64m -Xmx768m"`)
	dir := filepath.Join(t.TempDir(), "data")
	got := runProgram(t, Program{}, 0, "--check-config", "--override", "log.dirs="+dir,
		"--override", "delegation.token.secret.key=secret")
	got.want(t, 0, "keys=delegation.token.secret.key\n")
	want := "The configuration is valid.\n\nnode      1, broker and controller\n" +
		"voter     1 at 127.0.0.1:9093\n" +
		"listener  PLAINTEXT on 127.0.0.1:9092, advertised as 127.0.0.1:9092\n" +
		"listener  CONTROLLER on 127.0.0.1:9093, advertised as 127.0.0.1:9093\n" +
		"data      " + dir + "\nmetadata  " + dir + "\nmemory    soft limit of 768 MiB, with 192 MiB for requests\n" +
		"set       log.dirs=" + dir + "\n"
	if got.stdout != want {
		t.Errorf("printed:\n%swant:\n%s", got.stdout, want)
	}
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the data directory exists: %v", err)
	}
}

func TestABadHeapSizeIsReportedWithTheOtherMistakes(t *testing.T) {
	t.Setenv(heapVariable, "-Xmx1.5g")
	got := runProgram(t, Program{}, 0, "--override", "logs.dir=a")
	got.want(t, 1, "write it like -Xmx512m or -Xmx2g\n")
	if !strings.Contains(got.stderr, `did you mean "log.dirs"?`) {
		t.Errorf("standard error = %q", got.stderr)
	}
}

func TestHelpAndVersionGoToStandardOutput(t *testing.T) {
	for flag, want := range map[string]string{"--help": "Usage: k [FILE]", "-h": "Usage: k", "--version": "k "} {
		got := runProgram(t, Program{Name: "k"}, 0, flag)
		if got.status != 0 || got.stderr != "" || !strings.HasPrefix(got.stdout, want) {
			t.Errorf("%s: %+v", flag, got)
		}
	}
}

func TestAWrongCommandLineExitsWithTwo(t *testing.T) {
	for _, args := range [][]string{{"--port=1"}, {"--override"}, {"a", "b"}, {""}} {
		runProgram(t, Program{Name: "k"}, 0, args...).want(t, 2, "; see k --help\n")
	}
}

func TestMaxHeapIsReadAsTheJVMReadsIt(t *testing.T) {
	const refused = -1
	for options, want := range map[string]int64{
		"": 0, "-Xms1g": 0, "-Xmx512m -Xms512m": 512 << 20, "'-Xmx2G'": 2 << 30, "-Xmx1g -Xmx65536k": 64 << 20,
		"-Xmx1073741824": 1 << 30, "-Xmx": refused, "-Xmx512": refused, "-Xmx1gb": refused, "-Xmx-1g": refused,
		"-Xmx16777217t": refused,
	} {
		got, err := parseMaxHeap(options)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: %d, %v; want %d", options, got, err, want)
		}
	}
}

func FuzzMaxHeap(f *testing.F) {
	f.Add("-Xms1g -Xmx8388607t")
	f.Fuzz(func(t *testing.T, options string) {
		if got, err := parseMaxHeap(options); got != 0 && (err != nil || got < minMemoryLimitBytes) {
			t.Errorf("%q: %d, %v", options, got, err)
		}
	})
}

func TestCheckReadyNeedsOnlyTheAdminAddress(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer node.Close()
	t.Setenv("KAFKA_PROCESS_ROLES", "controller") // the other program's
	t.Setenv("KAFKA_LISTENERS", "MAPPED_IN_A_FILE://:9093")
	t.Setenv("KAFKA_ADMIN_HTTP_LISTEN", node.Listener.Addr().String())
	if o := runProgram(t, serving(nil), 0, "--check-ready"); o != (outcome{stdout: "ready\n"}) {
		t.Errorf("got %+v, want ready", o)
	}
	t.Setenv("KAFKA_ADMIN_HTTP_LISTEN", "9404")
	o := runProgram(t, serving(nil), 0, "--check-ready")
	if o.status != 1 || !strings.Contains(o.stderr, "KAFKA_ADMIN_HTTP_LISTEN") {
		t.Errorf("got %+v, want the variable named", o)
	}
}
