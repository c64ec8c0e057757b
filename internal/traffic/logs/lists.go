package logs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// spanList is OTLP's, whose records are two lists further down.
const spanList = "[resourceSpans,resource_spans,batches].0"

// storeLists are the answers of log stores. If an object has the mark, the path gives
// the list of its records.
var storeLists = []struct{ mark, path string }{
	{"[resourceSpans,resource_spans,resourceMetrics,resourceLogs,batches.0.resource].0", spanList},
	{"[data.0.attributes,meta.page,meta.request_id].0", "data"},                     // Datadog
	{"hits.hits.0._source", "hits.hits.#._source"},                                  // Elasticsearch, OpenSearch
	{"[result._time,result._raw].0", "[result]"},                                    // Splunk
	{"data.result.0.values", `data.result.#.values|@flatten|#.{"time":0,"line":1}`}, // Loki
	{"results.0.0.field", "results"},                                                // CloudWatch Logs Insights
}

// findList finds where an export wraps its records, as in {"count": 2, "rows":
// [{...}, {...}]}: in the first list of objects that are requests, or that have
// messages and are not part of a request.
func findList(src *source) string {
	columnsIn := func(object gjson.Result) columnSet {
		r := &jsonReader{recordReader: newRecordReader(&schema{opts: src.opts, vocabulary: usualVocabulary}, &output{})}
		r.visit(object, 0)
		r.schema.findObjects(r.names())
		if r.schema.objects != nil {
			return r.present | targetColumns
		}
		return r.present
	}
	var objects []gjson.Result
	cutter := objectCutter{out: &output{}, read: func(l line) error {
		objects = append(objects, gjson.Parse(l.text))
		return nil
	}}
	for _, l := range src.lines {
		if len(objects) < voters && (src.document || objectPattern.MatchString(l.text)) {
			cutter.write(l)
		}
	}
	cutter.end()
	for _, object := range objects[:min(len(objects), voters)] {
		for _, store := range storeLists {
			if object.Get(store.mark).Exists() {
				return store.path
			}
		}
		isRequest := columnsIn(object).count(timeColumns, requestColumns) == 2
		for key, value := range object.ForEach {
			if first := value.Get("0"); value.IsArray() && first.IsObject() {
				if inner := columnsIn(first); inner.count(timeColumns, requestColumns) == 2 || inner.has(colMessage) && !isRequest {
					return gjson.Escape(key.Str)
				}
			}
		}
		if isRequest {
			break
		}
	}
	return ""
}

// readSpans reads the server spans of OTLP, each with the attributes of its resource.
func (r *jsonReader) readSpans(l line, object gjson.Result) error {
	start, end := r.bind("startTimeUnixNano"), r.bind("endTimeUnixNano")
	resources := firstOf(object, "resourceSpans", "resource_spans", "batches")
	if !resources.IsArray() {
		return errNoRequest
	}
	for _, resource := range resources.ForEach {
		r.begin(l)
		r.visit(resource.Get("resource.attributes"), 0)
		shared, ids := r.record, map[string]bool{}
		var parents []string
		for _, scope := range firstOf(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans").ForEach {
			r.readEach(scope.Get("spans"), l, func(span gjson.Result) error {
				if kind := span.Get("kind").String(); kind != "2" && kind != "SPAN_KIND_SERVER" {
					return errNoRequest
				}
				r.record, r.parts = shared, slices.Clone(shared.parts)
				r.set(start, scalarText(firstOf(span, "startTimeUnixNano", "start_time_unix_nano")))
				r.set(end, scalarText(firstOf(span, "endTimeUnixNano", "end_time_unix_nano")))
				r.visit(span.Get("attributes"), 0)
				if id := span.Get("spanId").Str; id != "" && r.filled.has(colMethod) && cmp.Or(r.opts.Service, r.value[colService]) == r.value[colService] {
					ids[id], parents = true, append(parents, span.Get("parentSpanId").Str)
				}
				return r.end()
			})
		}
		if slices.ContainsFunc(parents, func(parent string) bool { return ids[parent] }) {
			r.out.note(fmt.Sprintf("The service %q has server spans inside its own server spans, so some requests count twice. If a proxy is in front, pick that with --service.",
				excerpt(shared.value[colService])))
		}
	}
	return nil
}

func firstOf(object gjson.Result, paths ...string) (value gjson.Result) {
	for i := 0; i < len(paths) && !value.Exists(); i++ {
		value = object.Get(paths[i])
	}
	return value
}
