package repotest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const modulePath = "github.com/weir/weir"

// owners names, for each third-party dependency, the one package that imports
// it, outside tests. The packages below an owner count as part of it.
// A second owner needs an entry and a reason of its own.
var owners = []struct{ dependency, owner, reason string }{
	{"pgregory.net/rapid", "internal", "only the suites that every store runs draw random cases"},
	{"github.com/alecthomas/kong", "internal/cli", "everything else takes options, not flags"},
	{"go.yaml.in/yaml", "internal/config", "it reads and edits the files that operators write"},
	{"github.com/agnivade/levenshtein", "internal/config", "suggestions are for people who edit a file"},
	{"github.com/golang-jwt/jwt", "internal/serve/identity", "tokens are verified in one place, with one set of checks"},
	{"github.com/MicahParks", "internal/serve/identity", "signing keys stay with the code that verifies tokens"},
	{"github.com/maypok86/otter", "internal/serve/identity", "it caches tokens; budgets belong in a store"},
	{"golang.org/x/sync", "internal/serve/identity", "it merges look-ups of one token"},
	{"github.com/prometheus", "internal/serve", "the library reports through hooks, and leaves metrics to its user"},
	{"golang.org/x/time", "internal/serve", "it paces the gateway's own work; callers are limited by the engine alone"},
	{"github.com/hashicorp/golang-lru", "internal/serve/guard", "it bounds the principals who have a breaker of their own"},
	{"github.com/coreos/go-systemd", "internal/serve", "it finds the sockets that systemd passes"},
	{"golang.org/x/net", "internal/serve/gateway", "it has net/http's own rules for what may be sent upstream"},
	{"github.com/klauspost/compress", "internal/traffic/logs", "everything else sees requests, not files"},
	{"github.com/klauspost/compress", "internal/serve/gateway/meter", "it reads costs in compressed answers"},
	{"github.com/andybalholm/brotli", "internal/serve/gateway/meter", "it reads costs in compressed answers"},
	{"github.com/tidwall/gjson", "internal/traffic/logs", "it picks fields out of other programs' JSON; weir's own has types"},
	{"github.com/tidwall/gjson", "internal/serve/gateway/meter", "it finds where a request's fields are, so that one can be changed and no other"},
	{"github.com/aws", "internal/serve/gateway/meter", "it reads Bedrock's frames"},
	{"golang.org/x/text", "internal/traffic/logs", "logs are decoded once, as they are opened"},
	{"golang.org/x/text", "internal/config", "a policy is decoded before its text is rewritten"},
	{"github.com/dustin/go-humanize", "internal/traffic/report", "it writes numbers for people to read"},
	{"github.com/dustin/go-humanize", "internal/traffic/replay", "it writes the summary's numbers for people to read"},
	{"github.com/mitchellh/go-wordwrap", "internal/traffic/report", "it fits the summary's sentences to a terminal"},
	{"github.com/schollz/progressbar", "internal/cli", "everything else reports progress through a function"},
	{"github.com/dustin/go-humanize", "internal/cli", "it writes plurals"},
	{"golang.org/x/term", "internal/cli", "only the command knows whether it writes to a terminal"},
	{"github.com/redis/go-redis", "redisstore", "everything else sees a store"},
	{"github.com/redis/go-redis", "internal/cli", "its logger is global, so only a program may set it"},
	{"github.com/redis/go-redis", "internal/testenv/redistest", "it sets up servers for tests"},
	{"github.com/envoyproxy/go-control-plane", "internal/serve/envoy", "protobuf types stop at the listener"},
	{"google.golang.org", "internal/serve/envoy", "it is Envoy's service"},
	{"google.golang.org", "weirgrpc", "only those who serve gRPC need link it"},
	{"github.com/gofrs/flock", "internal/control/ledger", "it tells a running node's files from those of one that has ended"},
	{"github.com/standard-webhooks", "internal/control/notice", "it signs notices as receivers' libraries expect"},
	{"modernc.org/sqlite", "internal/control/database", "everything else sees one SQL"},
	{"github.com/jackc/pgx", "internal/control/database", "everything else sees one SQL"},
	{"golang.org/x/text", "internal/control/importer", "a list of applications is decoded as it is read"},
	{"github.com/dustin/go-humanize", "internal/control/admin", "it writes numbers and times for people to read"},
	{"github.com/dustin/go-humanize", "internal/describe", "it writes numbers and lists for people to read"},
	{"github.com/aymanbagabas/go-udiff", "internal/control/admin", "it shows an edit of the policy, and writes its patch"},
	{"github.com/dustin/go-humanize", "internal/chart", "it writes the numbers on a chart"},
	{"golang.org/x/text", "internal/control/database", "a search ignores accents"},
	{"github.com/coder/websocket", "internal/testenv/browser", "Firefox is driven over one"},
	{"github.com/chromedp", "internal/testenv/browser", "only tests drive a browser"},
}

// goList returns the words that go list prints for a template.
func goList(t *testing.T, template string, args ...string) []string {
	t.Helper()
	testenv.DependOnSource(t)
	cmd := exec.Command("go", append([]string{"list", "-buildvcs=false", "-f", template}, args...)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("%s: printed %q, error %v", cmd, out, err)
	}
	return strings.Fields(string(out))
}

// linkedBy returns what packages link beyond the standard library, themselves included.
func linkedBy(t *testing.T, packages string) []string {
	t.Helper()
	return goList(t, "{{if not .Standard}}{{.ImportPath}}{{end}}", "-deps", packages)
}

func inTree(pkg, tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") }

func TestLibraryLinksOnlyTheStandardLibrary(t *testing.T) {
	for _, pkg := range []string{".", "./weirhttp", "./weirclient", "./internal/wire/..."} {
		for _, dep := range linkedBy(t, pkg) {
			if !inTree(dep, modulePath) {
				t.Errorf("%s links %s, and so would every program that uses the library", pkg, dep)
			}
		}
	}
}

func TestBinaryLinksNoTestSupport(t *testing.T) {
	if slices.Contains(goList(t, "{{.ImportPath}}", "-deps", "./cmd/weir"), "testing") {
		t.Error("cmd/weir links package testing")
	}
}

func TestEachDependencyHasOneOwner(t *testing.T) {
imports:
	for _, edge := range goList(t, "{{range .Imports}}{{$.ImportPath}}>{{.}} {{end}}", "./...") {
		pkg, dep, _ := strings.Cut(edge, ">")
		if domain, _, _ := strings.Cut(dep, "/"); !strings.Contains(domain, ".") || inTree(dep, modulePath) {
			continue
		}
		fault := "has no owner: add it to owners, with the reason"
		for _, o := range owners {
			if inTree(dep, o.dependency) {
				if inTree(pkg, modulePath+"/"+o.owner) {
					continue imports
				}
				fault = "belongs to " + o.owner + ": " + o.reason
			}
		}
		t.Errorf("%s imports %s, which %s", pkg, dep, fault)
	}
}

// layers is the table in docs/architecture.md, from the top. A package belongs to
// the longest entry that it is in.
var layers = [][]string{
	{"cmd", "e2e", "internal/repotest", "internal/promisetest"},
	{"internal/cli"},
	{"internal/demo", "internal/policytest", "internal/describe"},
	{"internal/instance"},
	{"internal/testenv/dbtest"},
	{"internal/serve", "internal/control"},
	{"internal/traffic"},
	{"weirhttp", "weirgrpc", "policyfile"},
	{"internal/wire", "internal/config", "redisstore"},
	{""},
	{"internal/engine/wait"},
	{"internal/engine/hold"},
	{"internal/engine/plan", "internal/engine/stores"},
	{"internal/engine/answer", "internal/engine/memstore", "internal/engine/storetest"},
	{"policy", "internal/engine/store"},
	{"internal/engine/keypart"},
	{"internal/engine/algorithm", "internal/engine/line", "internal/engine/route", "internal/decisionlog", "internal/linequeue", "internal/periodic", "internal/chart", "internal/table", "internal/testenv", "weirclient"},
}

// layerOf returns the row and the entry that a package of the module belongs to.
func layerOf(t *testing.T, pkg string) (row int, tree string) {
	row = -1
	for i, trees := range layers {
		for _, entry := range trees {
			if pkg == modulePath && entry == "" || len(entry) > len(tree) && inTree(pkg, modulePath+"/"+entry) {
				row, tree = i, entry
			}
		}
	}
	if row < 0 {
		t.Errorf("%s has no place in layers", pkg)
	}
	return row, tree
}

func TestImportsPointDownwards(t *testing.T) {
	for _, line := range goList(t, "{{.ImportPath}}{{range .Imports}}>{{.}}{{end}}", "./...") {
		packages := strings.Split(line, ">")
		from, fromTree := layerOf(t, packages[0])
		for _, dep := range packages[1:] {
			if !inTree(dep, modulePath) {
				continue
			}
			if to, toTree := layerOf(t, dep); to <= from && toTree != fromTree {
				t.Errorf("%s imports %s, which is not below it", packages[0], dep)
			}
		}
	}
}
