package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	unicodetext "golang.org/x/text/encoding/unicode"
)

const (
	header = "id,name,owner,tier\n"
	acme   = "acme,\"Acme, Inc.\",u1,verified\n"
	cafe   = "0042,Café,12345678901234567890,\n"
	clean  = header + acme + cafe

	acmeJSON = `{"id":"acme","name":"Acme, Inc.","owner":"u1","tier":"verified"}`
	cafeJSON = `{"id":"0042","name":"Café","owner":"12345678901234567890"}`
)

func separated(by string) string {
	return strings.ReplaceAll("id~name~owner~tier\nacme~Acme, Inc.~u1~verified\n0042~Café~12345678901234567890~\n", "~", by)
}

func utf16(order unicodetext.Endianness, mark unicodetext.BOMPolicy, text string) string {
	encoded, _ := unicodetext.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

// sameAsClean are the forms of one list.
var sameAsClean = map[string]string{
	"clean":              clean,
	"semicolons":         separated(";"),
	"tabs":               separated("\t"),
	"bars":               separated("|"),
	"Markdown":           "| id | name | owner | tier |\n|---|:-:| --- |--:|\n| acme | Acme, Inc. | u1 | verified |\n| 0042 | Café | 12345678901234567890 | |\n",
	"ruled":              strings.Replace(separated(" | "), "\n", "\n-----+------+-------+-----\n", 1),
	"padded":             separated(" ; "),
	"declared separator": "sep=;\n" + separated(";"),
	"BOM":                "\ufeff" + clean,
	"Unicode Text":       utf16(unicodetext.LittleEndian, unicodetext.UseBOM, strings.ReplaceAll(separated("\t"), "\n", "\r\n")),
	"UTF-16 big-endian":  utf16(unicodetext.BigEndian, unicodetext.UseBOM, clean),
	"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
	"no last newline":    strings.TrimSpace(clean),
	"letter case":        "ID,Name,OWNER,Tier\n" + acme + cafe,
	"other names":        "Client ID,app_name,Owner-Id,tier\n" + acme + cafe,
	"other order":        "tier,owner,name,id\nverified,u1,\"Acme, Inc.\",acme\n,12345678901234567890,Café,0042\n",
	"empty rows":         "\n,,,\n" + header + "\n" + acme + ",,,\n  \n" + cafe + "\n\n",
	"title":              "Our \"apps\", by owner\nApplication,,,\n\n" + clean,
	"margin":             ",id,name,owner,tier,,\n," + acme + "," + cafe,
	"short row":          header + acme + "0042,Café,12345678901234567890\n",
	"repeated row":       clean + acme,
	"break in a name":    header + "acme,\"Acme,\n Inc.\",u1,verified\n" + cafe,
	"pasted":             header + "\u200bacme\u00a0,\"Acme, Inc.\",u1\u2060,verified\n" + cafe,
	"joined":             "\ufeff" + header + acme + "\ufeff" + header + cafe,
	"joined, reordered":  header + acme + "Name,ID,Tier,Owner\nCafé,0042,,12345678901234567890\n",
	"JSON Lines":         acmeJSON + "\n\n" + cafeJSON + "\n",
	"JSON array":         "[\n  " + acmeJSON + ",\n  " + cafeJSON + "\n]\n",
	"JSON in UTF-16":     utf16(unicodetext.LittleEndian, unicodetext.UseBOM, acmeJSON+"\r\n"+cafeJSON),
	"JSON of other types": acmeJSON + `
		{"ID":"0042","Name":"Café","owner":12345678901234567890,"tier":null,"score":1.5,"tags":[]}`,
}

func read(t *testing.T, file string) (*List, string) {
	t.Helper()
	l, err := Read(strings.NewReader(file))
	if err != nil {
		t.Fatalf("%q: %v", file, err)
	}
	edits, _ := json.Marshal(l.Edits)
	return l, string(edits)
}

func TestSavedFormsReadAlike(t *testing.T) {
	for form, file := range sameAsClean {
		if _, got := read(t, file); got != "["+acmeJSON+","+cafeJSON+"]" {
			t.Errorf("%s: got %s", form, got)
		}
	}
}

func TestValuesThatOnlyLookOdd(t *testing.T) {
	for file, want := range map[string]string{
		"id\na\nb\n":                       `[{"id":"a"},{"id":"b"}]`,
		"id;\na;\n":                        `[{"id":"a"}]`,
		";id\n;a\n":                        `[{"id":"a"}]`,
		"Application\nid,notes\na,b\n":     `[{"id":"a"}]`,
		"id,owner\napp,owner\n":            `[{"id":"app","owner":"owner"}]`,
		"id,name\ntotal,Total Maps\n":      `[{"id":"total","name":"Total Maps"}]`,
		"id,name\n123456.7890123,2.0\n":    `[{"id":"123456.7890123","name":"2.0"}]`,
		"id\n12e345\n#1042\n":              `[{"id":"12e345"},{"id":"#1042"}]`,
		`{"id":"1.000","owner":"Total"}`:   `[{"id":"1.000","owner":"Total"}]`,
		"id,name\nA,\"\"\"x\"\"\"\na,=1\n": `[{"id":"A","name":"\"x\""},{"id":"a","name":"=1"}]`,
	} {
		if _, got := read(t, file); got != want {
			t.Errorf("%q: got %s, want %s", file, got, want)
		}
	}
}

func TestIgnoredColumnsAreNamed(t *testing.T) {
	if l, _ := read(t, "id, E-mail ,,Teir\na,b,c,d\n"); !slices.Equal(l.Ignored, []string{"E-mail", "Teir"}) {
		t.Errorf("got %q", l.Ignored)
	}
}

var faulty = []struct{ file, want string }{
	{"", "lists no application"},
	{header, "lists no application"},
	{"[ ]", "lists no application"},
	{acme + cafe, "line 1: there is no header with an id column"},
	{header + "a,Caf\xe9,,\n", "not UTF-8"},
	{"\ufeff{\"id\":\"caf\xe9\"}", "not UTF-8"},
	{utf16(unicodetext.LittleEndian, unicodetext.IgnoreBOM, header+acme), "not UTF-8"},
	{"PK\x03\x04\x14\x00\x06\x00", `save it as "CSV UTF-8"`},
	{"id,client_id\na,b\n", `line 1: "id" and "client_id" name the same field`},
	{"Title\n\n" + clean + ",Nameless,,\n", "line 6: id is empty"},
	{header + "a,\"x\ny\",,\nb,\x00,,\n", "line 4: name has a control character"},
	{header + strings.Repeat("a", 257) + ",,,\n", "line 2: id has more than 256"},
	{header + "a,Acme, Inc.,u1,verified\n", "line 2: the row has more cells"},
	{header + "a,\"Acme,u1,verified\n" + cafe, "line 2: extraneous or missing \""},
	{clean + "Exported on Monday\n", "line 4: the row is one cell"},
	{clean + "Total,,2,\n", "line 4: the row looks like a total"},
	{clean + "acme,Other,,\n", `line 4: "acme" is on line 2 too`},
	{header + "1.23457E+16,,,\n", `line 2: a spreadsheet seems to have changed a value to "1.23457E+16"`},
	{header + "1E+15,,,\n", "spreadsheet"},
	{header + "1001.0,,,\n", "spreadsheet"},
	{header + "a,,\"20,001\",\n", "spreadsheet"},
	{header + "a,,1.234.567,\n", "spreadsheet"},
	{header + "a,,20\u00a0001,\n", "spreadsheet"},
	{header + "a,,,#N/A\n", "spreadsheet"},
	{"# export\n\n" + acmeJSON, "text above the JSON on line 3"},
	{acmeJSON + "\n\n{\"id\":\"b\",}", "line 3: want one JSON object"},
	{acmeJSON + "\n{\"id\":", "line 2: want one JSON object"},
	{"[" + acmeJSON + "\n", "cut short"},
	{"[" + acmeJSON + "]\n[" + cafeJSON + "]", "text after its end"},
	{acmeJSON + "\n" + `{"id":"b","owner":{"id":1}}`, `line 2: "owner" must be text`},
	{`{"id":1.2e+21}`, `"id" is the number 1.2e+21`},
	{`{"id":"a","ID":"b"}`, "name the same field"},
}

func TestFaultsNameTheirCause(t *testing.T) {
	for _, c := range faulty {
		if l, err := Read(strings.NewReader(c.file)); l != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, %v; want only an error with %q", c.file, l, err, c.want)
		}
	}
}

func TestFaultsAreListedUpToALimit(t *testing.T) {
	for _, file := range []string{header + strings.Repeat(",x,,\n", 100), strings.Repeat("{}\n", 100)} {
		if _, err := Read(strings.NewReader(file)); strings.Count(fmt.Sprint(err), "id is empty") != maxFaults {
			t.Errorf("got %v", err)
		}
	}
}

func TestFailedReadImportsNothing(t *testing.T) {
	if l, err := Read(io.MultiReader(strings.NewReader(clean), iotest.ErrReader(io.ErrClosedPipe))); l != nil || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, %v", l, err)
	}
}

// FuzzRead checks that what is accepted can be stored, and reads back the same.
func FuzzRead(f *testing.F) {
	for _, file := range sameAsClean {
		f.Add(file)
	}
	for _, c := range faulty {
		f.Add(c.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		l, err := Read(strings.NewReader(file))
		if err != nil {
			return
		}
		seen := map[string]bool{}
		for _, e := range l.Edits {
			if err := e.Check(); err != nil || seen[e.ID] {
				t.Fatalf("%q: error %v, repeated %t", e.ID, err, seen[e.ID])
			}
			seen[e.ID] = true
		}
		saved, _ := json.Marshal(l.Edits)
		saved = bytes.ReplaceAll(saved, []byte("\ufeff"), []byte(`\ufeff`))
		if again, err := Read(bytes.NewReader(saved)); err != nil || !reflect.DeepEqual(again.Edits, l.Edits) {
			t.Fatalf("%s read back as %v, %v", saved, again, err)
		}
	})
}
