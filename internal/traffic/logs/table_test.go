package logs

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/table"
)

// savedTables are one synthetic table, as people and programs save it.
func savedTables() map[string]readCase {
	const header, first, second = "timestamp,user_id,method,path,status", "2025-03-09 13:02:11,ann,GET,/a,200", "2025-03-19 13:02:11,1007,POST,/b,429"
	clean := lines(header, first, second)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	dated := func(a, b string) string { return with("2025-03-09 13:02:11", a, "2025-03-19 13:02:11", b) }
	split := func(a, b string) string { return strings.Replace(dated(a, b), "timestamp", "Date,Time", 1) }
	cases := map[string]readCase{}
	for name, text := range map[string]string{
		"clean":               clean,
		"semicolons":          with(",", ";"),
		"tabs":                with(",", "\t"),
		"pipes":               with(",", " | "),
		"sep line":            "sep=;\r\n" + with(",", ";"),
		"spaces":              with(",", ", "),
		"all quoted":          `"` + strings.TrimSuffix(with(",", `","`, "\n", "\"\n\""), `"`),
		"BOM and CRLF":        "\ufeff" + with("\n", "\r\n"),
		"UTF-16":              "\xff\xfe" + strings.Join(strings.Split(with(",", "\t"), ""), "\x00") + "\x00",
		"CR":                  with("\n", "\r"),
		"gzip":                gzipText(clean),
		"no last line end":    strings.TrimSpace(clean),
		"header in words":     with(header, "TIMESTAMP ,User ID,HTTP Method,URL,Status Code"),
		"title":               "Requests by user, March\n\nExported:,2025-03-20 09:00\n" + clean,
		"group names":         "When,Who,Request,,\n" + clean,
		"empty rows":          lines(header, "", first, ",,,,", "  ", second, ",,,,"),
		"comments":            lines("# export", header, first, "# a, b, c, d, e", "#end", second),
		"trailing separator":  with("\n", ",\n"),
		"joined exports":      lines(header, first, "\ufeffstatus,path,method,user,time", "429,/b,POST,1007,2025-03-19 13:02:11"),
		"cell over lines":     lines(header+",note", first+`,"a, ""b""`, "", `c"`, second+","),
		"lower-case method":   with("GET", "get"),
		"numbers with points": with("1007", "1007.0", ",200", ",200.0", "429", `"429,00"`),
		"exponents":           with(",200", ",2.00E+02", "429", "4.29e2"),
		"kept as text":        with("1007", `="1007"`),
		"doubled quotes":      with("ann", `""ann""`, "1007", `"""1007"""`),
		"query":               with("/a", "/a?q=1#top"),
		"month first":         dated("3/9/2025 1:02:11 PM", "3/19/2025 1:02:11 PM"),
		"day first":           dated("09.03.2025 13:02:11", "19.03.2025 13:02:11"),
		"serial times":        dated("45725.54318287", "45735.54318287"),
		"epochs":              dated("1741525331", "1742389331000"),
		"date and time":       split("03/09/2025,13:02:11", "03/19/2025,1:02:11 PM"),
		"serial date":         split("45725,13:02:11", "45735,13:02:11"),
		"serial date, time":   split("45725,0.54318287", "45735,0.54318287"),
		"date at midnight":    split("2025-03-09 00:00:00,13:02:11", "3/19/2025 12:00:00 AM,13:02:11"),
		"time is a duration":  split("2025-03-09 13:02:11,0.25", "2025-03-19 13:02:11,12"),
	} {
		cases[name] = readCase{text: text, want: list("+0 GET /a 200 person=ann", "+864000000 POST /b 429 person=1007")}
	}
	return cases
}

func TestSavedTables(t *testing.T) { runReadCases(t, savedTables()) }

const at = "2025-03-09T13:02:11Z"

var tableCases = map[string]readCase{
	"csv": {text: lines("time,ip,X-Forwarded-For,client_id,email,plan,cost,host,request", at+",[::1]:80,192.0.2.9,shop,a@example.com,pro,3,h,GET /a?q HTTP/1.1"),
		format: "csv", want: list("+0 GET /a host=h from=::1 for=192.0.2.9 app=shop person=a@example.com tier=pro cost=3")},
	"tsv":        {text: lines("user\tts\turl", "a,b\t"+at+"\thttps://u:p@h/a?q"), format: "tsv", want: list("+0 /a host=h person=a,b")},
	"best name":  {text: lines("time,email,user_id", at+",e,7", at+",e,"), want: list("+0 person=7", "+0 person=e")},
	"--field":    {text: lines("Zeit;Wer;user", at+";ann;x"), opts: fields("time=zeit", "person=Wer"), want: list("+0 person=ann")},
	"no value":   {text: lines("time,user,ip", at+",-,::1", at+",NULL,::1", at+",#N/A,::1", at+",NaN,::1"), want: slices.Repeat(list("+0 from=::1"), 4)},
	"hops":       {text: lines("time,xff", at+`,"192.0.2.9, ::ffff:192.0.2.1"`, at+",[::1]"), want: list("+0 from=192.0.2.1 for=192.0.2.9", "+0 from=::1")},
	"masked":     {text: lines("time,ip", at+",192.0.2.x", at+",pc.example:4000"), want: list("+0 person=192.0.2.x", "+0 person=pc.example")},
	"no address": {text: lines("time,client", at+",The Shop"), want: list("+0"), note: "--field person="},
	"category":   {text: lines("time,user,category,path", at+",a,read,", at+",a,read,/a"), want: list("+0 person=a category=read", "+0 /a person=a")},
	"money":      {text: lines("time,user,cost", at+",a,$0.03"), want: list("+0 person=a"), note: "costs are not whole"},
	"named cost": {text: lines("time,user,n", at+",a,2", at+",a,2.5"), opts: fields("cost=n"), want: list("+0 person=a cost=2"), broken: list(`3: the cost "2.5"`)},
	"rounded id": {text: lines("time,user", at+",1.23457E+17"), want: list("+0 person=1.23457E+17"), note: "rounded them"},
	"no seconds": {text: lines("time,user", "2025-03-09 13:02,a"), want: list("-11000 person=a"), note: "no seconds"},
	"--service":  {text: lines("time,user,service", at+",a,api", at+",b,db"), opts: Options{Service: "api"}, want: list("+0 person=a"), others: 1},
	"broken rows": {text: lines("user,time", "a,"+at, "#7,soon", "b,"+at+",x", `"c,`+at, `"d",`+at, "Total,"), want: list("+0 person=a", "+0 person=d"),
		broken: list(`3: the time "soon"`, "4: 3 cells, but the header has 2", "5: a quote is never closed", "7: no time")},

	"Datadog logs": {text: lines("Date,Host,Service,@usr.id,Content", at+`,i-1,api,"""ann""",done`, at+`,i-1,api,,"warming`, `up"`,
		at+`,i-1,api,,"192.0.2.1 - - [09/Mar/2025:13:02:11 +0000] ""GET /a HTTP/1.1"" 200 5"`),
		want: list("+0 person=ann", "+0 GET /a 200 from=192.0.2.1"), others: 1},
	"Datadog traces": {text: datadogTraces, opts: Options{Service: "api"}, want: list("+0 GET /a/:id 200 person=ann sampled=true"), others: 2},
	"Datadog hops":   {text: datadogTraces, err: "--service: api (1), edge (1)"},

	"no time":  {text: lines("Zeit,user", at+",a"), err: "--field time=NAME. The columns are: Zeit, user"},
	"workbook": {text: "PK\x03\x04time,user", err: "save the sheet as CSV"},
	"policy":   {text: lines("# Ours.", "version: 1", "categories:", "  default: {limit: 1/s, pinned: true}"), err: "this is a policy, not a log"},
	"many columns": {text: lines("time,attributes.custom.who,attributes.tags."+strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyz0123", ""), ",attributes.tags."), at),
		err: "The columns are: tags.NAME, time, who"},
	"no identity":    {text: lines("time,Wer", at+",a"), err: "--field person=NAME (or application=, or address=). The columns are: Wer, time"},
	"only messages":  {text: lines("time,message", at+",hello"), err: "no column holds an identity"},
	"unknown column": {text: lines("time,user", at+",a"), opts: fields("person=who"), err: "--field person=who matches no column"},
	"unknown field":  {text: lines("time,user", at+",a"), opts: fields("persn=user"), err: `"persn" is not one of time, date`},
	"no header":      {text: lines(at+",a,/a", at+",b,/a"), err: "the table has no header"},
	"no rows":        {text: lines("time,user"), err: "a header and no rows"},
	"dates alone":    {text: lines("date,user", "2025-03-09,a"), err: "has no time of day"},
}

var datadogTraces = lines("Date,Service,Resource,Duration,Method,Status Code,@usr.id",
	at+",api,GET /a/:id,6.10ms,GET,200,ann", at+",api,SELECT 1,1.50s,,,ann", at+",edge,GET /a/:id,7ms,GET,200,ann")

func TestTables(t *testing.T) { runReadCases(t, tableCases) }

func TestQuoteThatNeverClosesCostsOneRow(t *testing.T) {
	const n = 2 * table.MaxRowLines
	got, summary, err := readPiped(lines("time,user", at+`,"a`)+strings.Repeat(at+",b\n", n)+"junk", Options{})
	if err != nil || len(got) != n || summary.Skipped != 2 || summary.Broken[0].Line != 2 || summary.Broken[1].Line != n+3 {
		t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
	}
}

func FuzzTable(f *testing.F) {
	for _, cases := range []map[string]readCase{tableCases, savedTables()} {
		for _, c := range cases {
			f.Add(c.text, c.opts.Fields["person"])
		}
	}
	f.Fuzz(func(t *testing.T, text, person string) {
		opts := Options{Format: "csv"}
		if person != "" {
			opts.Fields = map[string]string{"person": person}
		}
		checkRead(t, text, opts)
	})
}

func TestAPIKeysAreHidden(t *testing.T) {
	const hidden = "+0 app=key-ba7816bf8f01cfea" // SHA-256 of "abc"
	table := lines("time,API Key,app", "2025-03-09 13:02:11,abc,", "2025-03-09 13:02:11,abc,maps")
	runReadCases(t, map[string]readCase{
		"table": {text: table, want: list(hidden, "+0 app=maps"), note: "SHA-256"},
		"JSON":  {text: `{"time":"2025-03-09T13:02:11Z","apiKey":"abc"}`, want: list(hidden), note: "SHA-256"},
		"named": {text: table, opts: fields("application=api_key"), want: list("+0 app=abc", "+0 app=abc")},
	})
}
