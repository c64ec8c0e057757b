package repotest

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var updateAPI = flag.Bool("update", false, "write the exported names to api.txt")

// The list shows in review what a change does to the public API.
func TestExportedNamesAreListed(t *testing.T) {
	const path = "internal/repotest/api.txt"
	var now []string
	for name, text := range read(t, "*.go", "policy/*.go", "weirhttp/*.go", "weirgrpc/*.go", "weirclient/*.go", "policyfile/*.go", "redisstore/*.go") {
		if !strings.HasSuffix(name, "_test.go") {
			now = append(now, exported(t, text)...)
		}
	}
	slices.Sort(now)
	if *updateAPI {
		if err := os.WriteFile(path, []byte(strings.Join(now, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	listed := strings.FieldsFunc(read(t, path)[filepath.FromSlash(path)], func(r rune) bool { return r == '\n' || r == '\r' })
	changed := slices.DeleteFunc(slices.Concat(listed, now), func(line string) bool { return slices.Contains(listed, line) && slices.Contains(now, line) })
	if len(changed) > 0 {
		t.Errorf("if these are meant to come or go, run: go test ./internal/repotest -run TestExportedNames -update\n%s", strings.Join(changed, "\n"))
	}
}

// exported describes each exported name of a file on a line.
func exported(t *testing.T, source string) (lines []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	add := func(name, what string) { lines = append(lines, fmt.Sprint(file.Name, ".", name, " ", what)) }
	ast.FileExports(file)
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Recv == nil {
				add(n.Name.Name, signature(n.Type))
			} else if receiver := strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*"); token.IsExported(receiver) {
				add(receiver+"."+n.Name.Name, signature(n.Type))
			}
		case *ast.ValueSpec:
			for _, name := range n.Names {
				add(name.Name, "value")
			}
		case *ast.TypeSpec:
			s, ok := n.Type.(*ast.StructType)
			if !ok {
				add(n.Name.Name, types.ExprString(n.Type))
				break
			}
			add(n.Name.Name, "struct")
			for _, field := range s.Fields.List {
				for _, name := range field.Names {
					add(n.Name.Name+"."+name.Name, types.ExprString(field.Type))
				}
			}
		default:
			return true
		}
		return false
	})
	return lines
}

// signature leaves out the names of parameters, which may change.
func signature(f *ast.FuncType) string {
	list := func(fields *ast.FieldList) string {
		var all []string
		for i := 0; fields != nil && i < len(fields.List); i++ {
			all = append(all, slices.Repeat([]string{types.ExprString(fields.List[i].Type)}, max(len(fields.List[i].Names), 1))...)
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return "func" + list(f.Params) + " " + list(f.Results)
}
