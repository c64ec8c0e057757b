package table

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

func TestFindHeader(t *testing.T) {
	known := func(_ string, cells []string) int {
		return len(slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return Fold(cell) != "id" && Fold(cell) != "name" }))
	}
	for text, want := range map[string]Header{
		"id,name\n1,a":                      {Index: 0, Separator: ',', Known: 2},
		"Apps, by name\n\n\"ID\";Name\n1;a": {Index: 2, Separator: ';', Known: 2},
		"sep=:\nid:name":                    {Index: 1, Separator: ':', Known: 2},
		"id\n1":                             {Index: 0, Separator: ',', Known: 1},
		"A title\na|b\n1|2":                 {Index: 1, Separator: '|', Regular: true},
		"no table":                          {Index: 0, Separator: ','},
	} {
		got := FindHeader(strings.Split(text, "\n"), known)
		if got.Index != want.Index || got.Separator != want.Separator || got.Known != want.Known || got.Regular != want.Regular {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

// FuzzRows reads back what encoding/csv writes.
func FuzzRows(f *testing.F) {
	f.Add("a,b", "say \"x\" twice", "one\ntwo", uint8(0))
	f.Add("", `0""`, "", uint8(1))
	f.Fuzz(func(t *testing.T, a, b, c string, pick uint8) {
		want := []string{a, b, c, "end"}
		for _, cell := range want {
			// Padding, blank lines, and quotes around a whole cell are dropped on purpose.
			if cell != strings.TrimSpace(cell) || strings.ContainsAny(cell, "\r\x00") || strings.Contains(cell, " \n") || strings.Contains(cell, "\n\n") ||
				strings.HasSuffix(cell, `"`) && strings.HasPrefix(strings.TrimPrefix(cell, "="), `"`) || strings.Count(cell, "\n") > 1000 {
				t.Skip()
			}
		}
		separator := Separators[int(pick)%len(Separators)]
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = rune(separator)
		if err := w.WriteAll([][]string{want, want}); err != nil {
			t.Fatal(err)
		}
		count := 0
		rows := Rows[int]{Separator: separator, Width: len(want), Yield: func(_ int, got []string, err error) {
			count++
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, %v", text.String(), got, err)
			}
		}}
		for line := range strings.Lines(text.String()) {
			rows.Add(strings.TrimSuffix(line, "\n"), 0)
		}
		rows.End()
		if count != 2 {
			t.Errorf("%q: got %d rows", text.String(), count)
		}
	})
}
