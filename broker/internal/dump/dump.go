// Package dump is `klamm-broker dump-log`: it prints segment and index files, and says where they are damaged.
//
// It only reads, so a broker may be running. It trusts nothing in a file and shares no code with the log's
// recovery, which would repair what it should show.
package dump

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Exit statuses. Scripts depend on them.
const (
	statusFailed  = 1
	statusUsage   = 2
	statusDamaged = 4
)

const usage = `Usage: klamm-broker dump-log [--records | --quiet] PATH...

Prints and checks .log, .index, .timeindex and .txnindex files, or all of those in a partition's folder.

  --records  also print each record, with its key, value and headers
  --quiet    print only the damage and a summary of each file

The exit status is 0 if all is sound, 4 if a file is damaged, and 1 if one cannot be read.
`

type dumper struct {
	out            *bufio.Writer // keeps any error for its Flush
	records, quiet bool
	faults         int
}

// Main runs the command with the arguments after its name, and returns the exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	d := &dumper{out: bufio.NewWriter(stdout)}
	paths, err := d.parse(args)
	if errors.Is(err, flag.ErrHelp) {
		d.printf("%s", usage)
	} else if err != nil {
		_, _ = fmt.Fprintf(stderr, "klamm-broker dump-log: %v; see klamm-broker dump-log --help\n", err)
		return statusUsage
	}
	var failures []error
	for _, path := range paths {
		failures = append(failures, d.path(path))
	}
	if err := errors.Join(append(failures, d.out.Flush())...); err != nil {
		_, _ = fmt.Fprintf(stderr, "klamm-broker dump-log: %v\n", err)
		return statusFailed
	} else if d.faults > 0 {
		return statusDamaged
	}
	return 0
}

// parse takes flags after paths too.
func (d *dumper) parse(args []string) (paths []string, err error) {
	flags := flag.NewFlagSet("dump-log", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&d.records, "records", false, "")
	flags.BoolVar(&d.quiet, "quiet", false, "")
	for ; len(args) > 0; args = flags.Args()[1:] {
		if err := flags.Parse(args); err != nil {
			return nil, err
		} else if flags.NArg() == 0 {
			break
		}
		paths = append(paths, flags.Arg(0))
	}
	if len(paths) == 0 {
		return nil, errors.New("name a file or a partition's folder")
	}
	return paths, nil
}

func (d *dumper) printf(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }

func (d *dumper) detail(format string, args ...any) {
	if !d.quiet {
		d.printf(format+"\n", args...)
	}
}

func (d *dumper) damage(pos int64, format string, args ...any) {
	d.faults++
	d.printf("DAMAGE at position %d: %s\n", pos, fmt.Sprintf(format, args...))
}

// kind is a file's suffix, without the one that the broker adds to a copy that it keeps of a damaged file.
func kind(path string) string {
	_, suffixes, _ := strings.Cut(filepath.Base(path), ".")
	for suffix := range strings.SplitSeq(suffixes, ".") {
		if suffix == "log" || suffix == "index" || suffix == "timeindex" || suffix == "txnindex" {
			return suffix
		}
	}
	return ""
}

func (d *dumper) path(path string) error {
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.IsDir() {
		return d.file(path)
	}
	entries, err := os.ReadDir(path)
	var results []error
	for _, entry := range entries {
		if !entry.IsDir() && kind(entry.Name()) != "" && filepath.Ext(entry.Name()) == "."+kind(entry.Name()) {
			results = append(results, d.file(filepath.Join(path, entry.Name())))
		}
	}
	if err == nil && len(results) == 0 {
		return fmt.Errorf("%s holds no segment; name a partition's folder, such as orders-0", path)
	}
	return errors.Join(append(results, err)...)
}

func (d *dumper) file(path string) error {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	base, nameErr := strconv.ParseInt(name, 10, 64)
	if kind(path) == "" || nameErr != nil && kind(path) != "log" {
		return fmt.Errorf("%s: expected a .log file, or an index file named for its offset", path)
	}
	f, err := open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	d.printf("File %s\n", path)
	if kind(path) == "log" {
		return d.segment(f, base)
	} else if kind(path) == "txnindex" {
		return d.txnIndex(f, base)
	}
	segment, err := open(filepath.Join(filepath.Dir(path), name+".log"))
	if err == nil {
		defer segment.Close()
	} else {
		d.printf("The entries are not compared with their segment: %v\n", err)
	}
	return d.index(f, segment, base, kind(path) == "timeindex")
}

// file is as long as it was when it was opened.
type file struct {
	*os.File
	sizeBytes int64
}

func open(path string) (*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &file{f, info.Size()}, nil
}

// read returns less than sizeBytes at the end of the file.
func (f *file) read(pos, sizeBytes int64) ([]byte, error) {
	data := make([]byte, max(min(sizeBytes, f.sizeBytes-pos), 0))
	_, err := f.ReadAt(data, pos)
	if err != nil {
		return nil, fmt.Errorf("%s at position %d: %w", f.Name(), pos, err)
	}
	return data, nil
}
