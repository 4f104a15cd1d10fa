// Package kafkadist provides Apache Kafka's jars to the compatibility suite and the benchmark: the server,
// the Java client, the tools, Streams, Connect and MirrorMaker. Any goroutine or process may call it; a folder
// of jars appears in the cache complete or not at all.
//
// Programs on this classpath log to standard error at the level info. The JVM flag Quiet lowers that.
package kafkadist

import (
	"context"
	_ "embed"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	// Version is the release of Apache Kafka.
	Version = "4.4.0"
	// ConnectVersion is the release of Connect, its file connectors and MirrorMaker: the newest for which
	// the connectors' jars could be fetched. They do not run on Version's runtime.
	ConnectVersion = "4.3.1"
	// Quiet is a JVM flag that leaves only warnings and errors in the log.
	Quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"

	copyJars = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
)

var (
	//go:embed pom.xml
	kafkaPOM []byte
	//go:embed connect.xml
	connectPOM []byte
)

// CacheDir returns the folder outside the checkout where the Makefile and this package keep tools.
func CacheDir() (string, error) {
	if cache := os.Getenv("XDG_CACHE_HOME"); cache != "" {
		return filepath.Abs(filepath.Join(cache, "klamm"))
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".cache", "klamm"), err
}

// Classpath returns an absolute classpath for java -cp. The first call on a machine fetches the jars, which
// needs Maven.
func Classpath(ctx context.Context) (string, error) { return classpath(ctx, Version, kafkaPOM) }

// ConnectClasspath is like Classpath, for Connect and MirrorMaker.
func ConnectClasspath(ctx context.Context) (string, error) {
	return classpath(ctx, ConnectVersion, connectPOM)
}

func classpath(ctx context.Context, version string, pom []byte) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, fmt.Sprintf("kafka-%s-%08x", version, crc32.ChecksumIEEE(pom)))
	if !exists(dir) {
		if err := fetch(ctx, dir, version, pom); err != nil {
			return "", fmt.Errorf("fetching Apache Kafka %s, which needs Java 17 and Maven: %w", version, err)
		}
	}
	return filepath.Join(dir, "*"), nil
}

func fetch(ctx context.Context, dir, version string, pom []byte) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	project, err := os.MkdirTemp(filepath.Dir(dir), "fetching-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", copyJars,
		"-Dkafka.version="+version, "-DoutputDirectory=libs")
	maven.Dir = project
	if out, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	// The rename fails harmlessly when another process has finished first.
	if err := os.Rename(filepath.Join(project, "libs"), dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
