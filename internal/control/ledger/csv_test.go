package ledger

import "testing"

func TestSpreadsheetKeepsTextAsText(t *testing.T) {
	for _, text := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", " =1", "\u00a0=1", "＝1", "'x", "007", "1e5", "12345678901234567890", "1-2", "1.50"} {
		if got := spreadsheetText(text); got != "'"+text {
			t.Errorf("%q is written as %q", text, got)
		}
	}
	for _, text := range []string{"", "acme", "a=b", "12345", "203.0.113.7", "2001:db8::", "e"} {
		if got := spreadsheetText(text); got != text {
			t.Errorf("%q is written as %q", text, got)
		}
	}
}
