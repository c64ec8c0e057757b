package logs

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/width"
)

// numberStyles are the two ways to write a number, by the mark of its decimals.
var numberStyles = map[byte]*regexp.Regexp{
	'.': regexp.MustCompile(`^\+?(\d*|[1-9]\d{0,2}(?:[, '’_\x{a0}\x{202f}]\d{3})+)(?:\.(\d*))?([eE][+-]?\d{1,3})?$`),
	',': regexp.MustCompile(`^\+?(\d*|[1-9]\d{0,2}(?:[. '’_\x{a0}\x{202f}]\d{3})+)(?:,(\d*))?([eE][+-]?\d{1,3})?$`),
}

// inStyle returns a number as Go would write it, or "" if the text is none in that style.
func inStyle(text string, decimal byte) string {
	m := numberStyles[decimal].FindStringSubmatch(text)
	if m == nil || m[1]+m[2] == "" {
		return ""
	}
	whole := strings.Join(strings.FieldsFunc(m[1], isNoDigit), "")
	return strings.TrimSuffix(whole+"."+m[2], ".") + m[3]
}

// parseNumber is how every number in a log is read. It returns one that is not negative
// as Go would write it, or else "". decimal is the mark of its column's decimals, or 0.
// Without that, 1.200 and 1,200 each have two readings: plain is then the fraction, and
// thousands the other.
func parseNumber(text string, decimal byte) (plain, thousands string) {
	whole, fraction := cutByte(text, cmp.Or(decimal, '.'))
	if isDigits(whole) && (whole == text || isDigits(fraction) && (len(fraction) != 3 || decimal != 0 || len(whole) > 3 || whole[0] == '0')) {
		return strings.Replace(text, ",", ".", 1), "" // as nearly all are
	}
	text = width.Narrow.String(text)
	point, comma := inStyle(text, '.'), inStyle(text, ',')
	switch {
	case comma == "" || point == comma || point != "" && decimal == '.':
		return point, ""
	case point == "" || decimal == ',':
		return comma, ""
	case strings.Contains(text, "."):
		return point, comma
	}
	return comma, point
}

// decimalMark returns the mark that a column's values show, as 0.25 and 1,200,000 do, or 0.
func decimalMark(values []string) (mark byte) {
	for _, v := range values {
		if len(v) > 20 || !strings.ContainsAny(v, ".,") {
			continue
		}
		for _, pair := range []string{".,", ",."} {
			if inStyle(v, pair[0]) != "" && inStyle(v, pair[1]) == "" {
				if mark == pair[1] {
					return 0
				}
				mark = pair[0]
			}
		}
	}
	return mark
}

// number reads a value of a column, and says what it did with one that has two readings.
func (r *recordReader) number(text string, from *meaning) (float64, bool) {
	plain, thousands := parseNumber(text, from.decimal)
	// Servers write seconds with three decimals, and no request takes 1,200 of them.
	if thousands != "" && from.unit != time.Second {
		name := quoteName(from.name)
		switch {
		case strings.Contains(text, ",") || r.schema.semicolons:
			plain = thousands
			r.out.note(fmt.Sprintf("Numbers such as 1,200 or 1.200 in the column %s were read as 1200. If the mark is that of decimals, export them with two or four.", name))
		case from.column == colDuration:
			r.out.note(fmt.Sprintf("Numbers such as 1.200 in the column %s were read as 1.2. "+separatorAdvice, name))
		default:
			plain = "" // the caller says so
		}
	}
	n, err := strconv.ParseFloat(plain, 64)
	return n, err == nil
}

// wholeNumber reads a status, or a place in an order. Data frames and spreadsheets
// write those as 200.0, 200,00 or 2.00E+02.
func wholeNumber(text string) (int, bool) {
	if n := digitsValue(text); n >= 0 || text == "" {
		return max(n, 0), true
	}
	plain, _ := parseNumber(text, 0)
	n, err := strconv.ParseFloat(plain, 64)
	if err != nil || n != math.Trunc(n) || n > min(math.MaxUint32, math.MaxInt) {
		return 0, false
	}
	return int(n), true
}

func isNoDigit(r rune) bool { return r < '0' || r > '9' }

func isDigits(s string) bool {
	for i := range len(s) {
		if s[i]-'0' > 9 {
			return false
		}
	}
	return s != ""
}

// digitsValue returns -1 unless s is one to nine digits.
func digitsValue(s string) (n int) {
	if len(s) > 9 || !isDigits(s) {
		return -1
	}
	for i := range len(s) {
		n = n*10 + int(s[i]-'0')
	}
	return n
}
