package e2e

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const repository = "github.com/klamm-mq/klamm/"

type goPackage struct {
	ImportPath, Dir                          string
	GoFiles                                  []string
	Imports, TestImports, XTestImports, Deps []string
}

func listPackages(t *testing.T, patterns ...string) []goPackage {
	t.Helper()
	var stderr strings.Builder
	list := exec.Command("go", append([]string{
		"list", "-json=ImportPath,Dir,GoFiles,Imports,TestImports,XTestImports,Deps",
	}, patterns...)...)
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	var packages []goPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

// within reports whether path is one of the packages or lies below one.
func within(path string, packages ...string) bool {
	return slices.ContainsFunc(packages, func(p string) bool { return strings.HasPrefix(path+"/", p+"/") })
}

// shared <- controller <- broker <- e2e -> client
func TestModulesImportOnlyThoseBelowThem(t *testing.T) {
	t.Parallel()
	allowed := map[string][]string{
		"shared":     {"shared"},
		"controller": {"controller", "shared"},
		"broker":     {"broker", "controller", "shared"},
		"client":     {"client"},
		"e2e":        {"e2e", "client", "broker", "controller", "shared"},
	}
	for _, p := range listPackages(t, "work") {
		module, _, _ := strings.Cut(strings.TrimPrefix(p.ImportPath, repository), "/")
		for _, imported := range slices.Concat(p.Imports, p.TestImports, p.XTestImports) {
			path, ours := strings.CutPrefix(imported, repository)
			if ours && !within(path, allowed[module]...) {
				t.Errorf("%s imports %s, but may use only %v", p.ImportPath, imported, allowed[module])
			}
		}
	}
}

func TestServersLinkNoClientLibrary(t *testing.T) {
	t.Parallel()
	for _, server := range listPackages(t,
		repository+"broker/cmd/klamm-broker",
		repository+"controller/cmd/klamm-controller",
	) {
		for _, dependency := range server.Deps {
			if within(dependency, "github.com/twmb/franz-go/pkg/kgo", "github.com/twmb/franz-go/pkg/kadm") {
				t.Errorf("%s links %s", server.ImportPath, dependency)
			}
		}
	}
}

// A simulation replays from its seed only while these packages get time, chance and I/O from their callers.
func TestPurePackagesHaveNoIOClockRandomnessOrGoroutines(t *testing.T) {
	t.Parallel()
	impureImports := []string{"os", "syscall", "math/rand", "crypto/rand", "golang.org/x/sys"}
	for _, p := range listPackages(t,
		repository+"shared/metadata",
		repository+"controller/core",
		repository+"controller/internal/decide",
		repository+"controller/internal/liveness",
		repository+"broker/internal/replication",
		repository+"broker/internal/producer",
		repository+"broker/internal/group",
		repository+"broker/internal/txn",
		repository+"client/internal/placement",
	) {
		for _, imported := range p.Imports {
			if within(imported, impureImports...) || strings.HasPrefix(imported, "net/") && imported != "net/netip" {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
		for _, name := range p.GoFiles {
			checkPureFile(t, filepath.Join(p.Dir, name))
		}
	}
}

func checkPureFile(t *testing.T, path string) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			t.Errorf("%s starts a goroutine", positions.Position(node.Pos()))
		case *ast.SelectorExpr:
			from, ok := node.X.(*ast.Ident)
			if ok && isImpure(from.Name, node.Sel.Name) {
				t.Errorf("%s uses %s.%s", positions.Position(node.Pos()), from.Name, node.Sel.Name)
			}
		}
	}
}

// isImpure judges the names of packages that are pure only in part.
func isImpure(pkg, name string) bool {
	clock := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	addresses := []string{"SplitHostPort", "JoinHostPort", "Addr", "TCPAddr"}
	return pkg == "time" && slices.Contains(clock, name) || pkg == "net" && !slices.Contains(addresses, name)
}
