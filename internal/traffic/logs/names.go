package logs

import (
	"fmt"
	"strings"
)

// usualNames are what JSON, logfmt, LTSV and tables call their columns.
var usualNames = spellings{
	colTime: timeNames, colDate: `date date_utc request_date log_date day`, colEndTime: `msec time_iso8601 time_local`,
	colFinish:   `end_time end_timestamp EdgeEndTimestamp`,
	colDuration: `request_time:s ` + durationNames,
	colMethod:   `method http.request.method http.method request_method req.method httpRequest.requestMethod ClientRequestMethod cs-method verb`,
	colHost: `http.host request_host url.domain http.url_details.host authority ClientRequestHost host server_name vhost domain
		domain_name`,
	colPath: `x-envoy-original-path x-envoy-origin-path path url.path http.url_details.path http.path request_path http.request.path
		http.target request_uri uri_path ClientRequestURI ClientRequestPath cs-uri-stem originalUrl uri url url.full url.original http.url
		request_url httpRequest.requestUrl cs-uri uri_stem http.uri rawPath pathname endpoint route http.route http.path_group resourcePath`,
	colQuery:   `url.query uri_query cs-uri-query query_string request_query rawQueryString ClientRequestQuery httpRequest.args`,
	colRequest: `request request_line resource resource_name routeKey`,
	colStatus: `status_code http.response.status_code http.status_code http.status response.status response.status_code
		response_code res.statusCode httpRequest.status EdgeResponseStatus sc-status elb_status_code resultCode status`,
	colAddress:      addressNames,
	colForwardedFor: `forwarded_for x-forwarded-for http_x_forwarded_for request_x-forwarded-for xff fwd`,
	colUserAgent: `user_agent http_user_agent user_agent.original httpRequest.userAgent ClientRequestUserAgent cs(User-Agent)
		request_user_agent ua agent`,
	colApplication: `application application_id client_id app_id app api_key_id api_key`,
	colPerson: `person person_id usr.id user_id enduser.id user usr username usr.name remote_user principal uid sub
		usr.email user.email email customer_id customer account_id consumer.username consumer.custom_id consumer.id consumer`,
	colTier: `tier plan`, colCategory: `category`, colCost: `cost`,
	colService:   `service service.name SYSLOG_IDENTIFIER`,
	colRequestID: `request_id x-request-id http.request.id req_id correlation_id trace_id`,
	colMessage:   `_raw textPayload content message log_message log_entry log line msg body event`,

	colCategoryGiven: `category_given`, colCostGiven: `cost_given`, colTierAssigned: `tier_assigned`,
}

const (
	timeNames = `start_time start_timestamp started_at StartUTC StartLocal request_start timestamp time_utc timestamp_utc
		timestamp_ms timestamp_us timestamp_ns time_ms_epoch date_time datetime_utc event_time event_timestamp request_timestamp
		requested_at request_time_epoch EdgeStartTimestamp TimeGenerated TimeGenerated_UTC ts time created_at logged_at occurred_at received_at
		log_time epoch epoch_ms unix_time ts_ms start when t __REALTIME_TIMESTAMP`
	addressNames = `address client_ip client.address client_addr client_ip_address network.client.ip http.client_ip ip ip_address ip_addr
		remote_ip remote_addr remote_address downstream_remote_address source_ip source.address src_ip user_ip httpRequest.remoteIp c-ip addr
		remote_host peer client`
	// unitlessNames do not say what unit a bare number is in.
	unitlessNames = `duration latency elapsed response_time time_taken request_duration took`
)

var durationNames = `reqtime:s reqtime_microsec:us latencies.request:ms responseLatency:ms event.duration:ns ` +
	withUnits(unitlessNames) + unitlessNames + ` httpRequest.latency`

// groupNames, folded, are the keys that only group others.
var groupNames = strings.Fields(`attributes custom fields source jsonpayload properties context extra data request req headers
	message customdimensions`)

// spanNames are OpenTelemetry's stable names, its older ones, and Datadog's.
// A bare "host" or "application_id" describes the server here, so it is left out.
var spanNames = spellings{
	colTime: `startTimeUnixNano start_timestamp timestamp`, colFinish: `endTimeUnixNano end_timestamp`,
	colMethod: `http.request.method_original http.request.method http.method`,
	colHost:   `http.host server.address net.host.name http.url_details.host`,
	colPath:   `url.path http.target http.url_details.path url.full http.url http.route http.path_group`,
	colQuery:  `url.query`, colStatus: `http.response.status_code http.status_code`, colUserAgent: `user_agent.original http.user_agent`,
	colAddress:      `client.address http.client_ip network.client.ip network.peer.address net.sock.peer.addr net.peer.ip peer.address`,
	colForwardedFor: `http.request.header.x-forwarded-for http.request.headers.x-forwarded-for`,
	colPerson:       `enduser.id usr.id user.id usr.name user.name usr.email user.email`,
	colService:      `service.name service`, colKind: `span.kind`,
}

var datadogNames = spanNames.with(spellings{
	colRequest: "resource_name", colMessage: "message", colDuration: "duration:ns", colType: "attributes.type", colFailure: "errors",
})

// A dialect is what one program means by its columns.
type dialect struct {
	// name is its --format. One with a name is JSON, and names are all that it has. One
	// with none changes the usual names, in any syntax.
	name  string
	names spellings
	// marks tell the dialect by a file's columns: see sample.has. If only is set, the file
	// has no others than those.
	marks, only string
	in          string // if set, the only formats that have the dialect

	// accept returns errNoRequest for a record that is about something else. With none, a
	// request is any row of a table, or any record with one of requestColumns.
	accept func(r *recordReader) error
	hint   string // added to the error for a file with no request

	style   style
	sampled bool // it keeps only some requests
	hops    bool // one request may be recorded by several services
}

const datadogHint = "A request is a server span or a log with http.method or http.url; name other attributes with --field method= and --field path=."

// dialects has a row for each program that weir reads otherwise than by usualNames.
var dialects = []dialect{
	{name: "otlp", marks: "startTimeUnixNano", names: spanNames, sampled: true, hops: true, accept: acceptWith(1 << colMethod),
		hint: "A request is a span of kind server with an HTTP method."},
	{name: "datadog", marks: "attributes.start_timestamp", names: datadogNames, sampled: true, hops: true, accept: acceptDatadog, hint: datadogHint},
	{name: "datadog", marks: "type=log attributes.timestamp", names: datadogNames, hops: true, accept: acceptDatadog, hint: datadogHint},
	{name: "caddy", marks: "logger=http.log.*|logger=http.auto_https|logger=tls.cache.maintenance or request.remote_ip|request.remote_addr resp_headers|resp_headers.Server|bytes_read", accept: acceptCaddy,
		hint: "Caddy writes requests only for a site with the log directive.",
		names: spellings{
			colEndTime: "ts", colDuration: "duration:s", colKind: "logger", colStatus: "status", colPerson: "user_id",
			colMethod: "request.method", colHost: "request.host", colPath: "request.uri", colUserAgent: "request.headers.User-Agent",
			colAddress: "request.client_ip request.remote_ip request.remote_addr", colForwardedFor: "request.headers.X-Forwarded-For",
		}},
	{name: "traefik", marks: "StartUTC|StartLocal|DownstreamStatus|RouterName RequestMethod|RequestPath|ClientAddr|ClientHost",
		names: spellings{
			colTime: "StartUTC StartLocal time", colMethod: "RequestMethod", colHost: "RequestHost RequestAddr", colPath: "RequestPath",
			colStatus: "DownstreamStatus OriginStatus", colPerson: "ClientUsername", colDuration: "Duration:ns", colUserAgent: "request_User-Agent",
			colAddress: "ClientAddr", colForwardedFor: "ClientHost request_X-Forwarded-For",
		}},
	// A decision log as a person would write one, and then as weir does.
	{name: decisionFormat, marks: "time person|application|address !seq", only: decisionKeys, names: decisionNames},
	{name: decisionFormat, marks: "time seq", only: decisionKeys, names: decisionNames, style: verbatim},
	{name: decisionFormat, marks: "time seq outcome", names: decisionNames, style: verbatim},

	// Datadog's CSV of logs and of spans. Host is the machine that served the request, as in Splunk's.
	{in: "csv tsv", marks: "date service content|message !resource", names: spellings{colHost: spanNames[colHost]}, hops: true, accept: acceptWith(requestColumns)},
	{in: "csv tsv", marks: "date resource service|duration", names: spellings{colHost: spanNames[colHost]}, hops: true, sampled: true, accept: acceptSpanRow},
	{marks: "_raw|sourcetype", names: spellings{colHost: "http_host uri_domain site vhost"}},
	// Application Insights, where appId is the server's, and one table may hold traces and calls too.
	{marks: "user_AuthenticatedId|resultCode|itemType client_IP|appId|operation_Name|cloud_RoleName", accept: acceptInsights,
		names: spellings{colPerson: "user_AuthenticatedId user_Id", colApplication: "", colRequest: "name", colKind: "itemType Type",
			colDuration: "duration:ms DurationMs:ms", colService: "cloud_RoleName AppRoleName", colMessage: ""}},
	// journald, whose _UID is the server's.
	{marks: "__REALTIME_TIMESTAMP|_SYSTEMD_UNIT", names: spellings{colPerson: ""}},
	// Heroku's router.
	{marks: "dyno fwd", names: spellings{colDuration: "service:ms", colService: ""}},
	// Envoy and Istio.
	{marks: "response_flags|upstream_cluster|downstream_remote_address", accept: acceptEnvoy,
		names: spellings{colDuration: "duration:ms duration_ms:ms", colCluster: "upstream_cluster", colUpstreamLocal: "upstream_local_address"}},
	// Kong, whose consumer stands for all of its keys.
	{marks: "latencies.request", names: spellings{colApplication: "", colService: "service.name"}},
	// Amazon API Gateway, whose requestTime is not nginx's request_time.
	{marks: "requestTime=time", names: spellings{colTime: "requestTimeEpoch requestTime " + strings.Replace(timeNames, "request_time_epoch", "", 1), colDuration: durationNames}},
	// pino-http.
	{marks: "responseTime res.statusCode", names: spellings{colDuration: "responseTime:ms"}},
	// LTSV's own labels, by which host is the client.
	{in: "ltsv", marks: "req", names: spellings{colRequest: "req"}},
	{in: "ltsv", marks: "host=address", names: spellings{colAddress: addressNames + " host", colHost: "vhost"}},
}

func requestIf(is bool) error {
	if is {
		return nil
	}
	return errNoRequest
}

// acceptWith takes the records that have a value in one of some columns.
func acceptWith(columns columnSet) func(*recordReader) error {
	return func(r *recordReader) error { return requestIf(r.filled&columns != 0) }
}

func acceptCaddy(r *recordReader) error {
	logger := r.value[colKind]
	return requestIf(strings.HasPrefix(logger, "http.log.access") || logger == "" && r.filled.has(colPath))
}

func acceptDatadog(r *recordReader) error {
	switch kind := r.value[colKind]; {
	case r.filled.has(colFailure) && !r.filled.has(colTime):
		return fmt.Errorf("an error from Datadog in place of a page: %.100s", r.value[colFailure])
	case r.sampled:
		// Older tracers give no kind. Their outgoing calls have the type "http".
		return requestIf(r.filled&(1<<colMethod|1<<colPath) != 0 && (kind == "server" || kind == "" && r.value[colType] != "http"))
	}
	return requestIf(r.filled&targetColumns != 0)
}

// acceptSpanRow passes over queries and the like, if a column shows which they are.
func acceptSpanRow(r *recordReader) error {
	method, _ := cutWord(r.value[colRequest])
	return requestIf(r.filled&(1<<colMethod|1<<colPath) != 0 || !r.present.has(colMethod) || isHTTPMethod(method))
}

// acceptInsights goes by the row's type, or else by what only a request has.
func acceptInsights(r *recordReader) error {
	switch kind := r.value[colKind]; {
	case kind != "":
		return requestIf(strings.EqualFold(kind, "request") || kind == "AppRequests")
	case r.present.has(colPath):
		return requestIf(r.filled.has(colPath))
	}
	return requestIf(r.filled.has(colStatus) || !r.present.has(colStatus))
}
