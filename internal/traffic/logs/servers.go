package logs

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// combinedFormat is the common and combined formats, whatever follows them. Its time is
// not known to be the end: Apache and Traefik log the start.
func combinedFormat(name string) *format {
	const rest = ` [$time_local] "$request" ${status:status} $_ "$http_referer" "$http_user_agent" $request_time`
	return (&textFormat{
		dialect: dialect{name: name, names: nginxNames.with(spellings{colTime: "time_local", colEndTime: "", colDate: ""})},
		layouts: []string{
			`${remote_addr:unquoted} ${_:none} $remote_user` + rest, `${host:host} ${remote_addr:address} $_ $remote_user` + rest,
			`${remote_addr:address} $_ $remote_user` + rest, `${remote_addr:address} $remote_user` + rest,
		},
		time: "time_local", enough: "status", escaped: true, foreign: `not in the form: address - user [time] "request" status`,
		tidied: "request_time http_x_forwarded_for remote_user", tidy: tidyCombined, check: checkOneAddress, shortCut: withShortCut,
	}).format()
}

func tidyCombined(v []string) error {
	added, forwarded, user := &v[0], &v[1], &v[2]
	if *user == `""` { // Apache's empty name
		*user = ""
	}
	*forwarded, *added = readAdded(*added)
	return nil
}

// readAdded looks among the fields that were added to a combined line. The format in nginx's
// own configuration file adds X-Forwarded-For. The duration is the first that is written as
// nginx writes seconds, or Traefik's 12ms at the end.
func readAdded(fields string) (forwarded, took string) {
	if list, _ := cutByte(strings.TrimPrefix(fields, `"`), '"'); strings.HasPrefix(fields, `"`) && lastHop(list).IsValid() {
		forwarded = list
	}
	for took = range strings.SplitSeq(fields, " ") {
		took = strings.Trim(strings.TrimPrefix(strings.TrimPrefix(took, "rt="), "request_time="), `"`)
		if whole, fraction := cutByte(took, '.'); len(whole) < 6 && len(fraction) == 3 && isDigits(whole) && isDigits(fraction) {
			return forwarded, took
		}
	}
	if number, ok := strings.CutSuffix(took, "ms"); !ok || digitsValue(number) < 0 {
		took = ""
	}
	return forwarded, took
}

const (
	envoyStart = `[$start_time] "$request" ${response_code:status} $_ `
	envoyEnd   = `${_:number} ${_:number} ${duration:number} $_ "${x-forwarded-for}" "${user-agent}" "${x-request-id}" "$authority" "$upstream_host"`
	istioEnd   = envoyEnd + ` $upstream_cluster $upstream_local_address $downstream_local_address $downstream_remote_address $_`
)

// envoyFormat has Envoy's default, and those of Istio's releases.
var envoyFormat = (&textFormat{
	dialect: dialect{name: "envoy", accept: acceptEnvoy, names: spellings{
		colTime: "start_time", colRequest: "request", colStatus: "response_code", colDuration: "duration:ms",
		colForwardedFor: "x-forwarded-for", colUserAgent: "user-agent", colHost: "authority", colAddress: "downstream_remote_address",
		colCluster: "upstream_cluster", colUpstreamLocal: "upstream_local_address",
	}},
	layouts: []string{envoyStart + envoyEnd, envoyStart + `"$_" ` + istioEnd, envoyStart + `"$_" "$_" ` + istioEnd, envoyStart + `$_ $_ ` + istioEnd, envoyStart + `$_ ` + istioEnd},
	time:    "start_time", enough: "upstream_host", foreign: "not in Envoy's default format",
	tidied: "request", tidy: func(v []string) error { return requestIf(v[0] != "- - -") }, // as a TCP connection has
}).format()

func isInbound(cluster string) bool {
	return strings.HasPrefix(cluster, "inbound|") || strings.HasPrefix(cluster, "InboundPassthrough")
}

// acceptEnvoy passes over what is no caller's request: a TCP connection, or a call that an Istio
// sidecar passed on for its own service. A gateway's requests are all outbound too, and count.
func acceptEnvoy(r *recordReader) error {
	cluster := r.value[colCluster]
	if !r.named || cluster != "" && r.present.has(colMethod) && r.filled&targetColumns == 0 {
		return errNoRequest
	}
	outbound := strings.HasPrefix(cluster, "outbound|") || cluster == "PassthroughCluster" || cluster == "BlackHoleCluster"
	// A sidecar shares its address with the service whose calls it passes on.
	if own := r.value[colUpstreamLocal]; outbound && (r.schema.sidecar || own != "" && peerAddress(own) == peerAddress(r.value[colAddress])) {
		r.out.note("Istio's outbound lines were left out, since a sidecar writes them for its service's own calls.")
		return errNoRequest
	}
	return nil
}

const elbLayout = `$time $elb ${client:port} $target ${request_processing_time:number} ${target_processing_time:number} ${response_processing_time:number} ` +
	`$elb_status_code $target_status_code $received_bytes $sent_bytes "$request" "$user_agent" $ssl_cipher $ssl_protocol `

var (
	albFormat = balancerFormat("alb", "an Application", spellings{colTime: "request_creation_time", colEndTime: "time"},
		`${type:scheme} `+elbLayout+`$target_group_arn "$trace_id" "$domain_name" "$chosen_cert_arn" $matched_rule_priority $request_creation_time $_`)
	// A Classic Load Balancer logs when it received the request.
	elbFormat = balancerFormat("elb", "a Classic", spellings{colTime: "time"}, elbLayout+`$_`)
)

func balancerFormat(name, kind string, times spellings, layout string) *format {
	names := spellings{colAddress: "client", colStatus: "elb_status_code", colRequest: "request", colUserAgent: "user_agent", colDuration: "processing_time:s"}
	return (&textFormat{
		dialect: dialect{name: name, names: names.with(times)}, layouts: []string{layout},
		time: "time", enough: "request", foreign: foreignLine("not in the format of " + kind + " Load Balancer"),
		tidied: "client request processing_time request_processing_time target_processing_time response_processing_time",
		tidy: func(v []string) error {
			client, request, took, sum := &v[0], v[1], &v[2], 0.0
			for _, text := range v[3:6] {
				if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 { // -1 means unknown
					sum += seconds
					*took = strconv.FormatFloat(sum, 'f', 6, 64)
				}
			}
			*client = withoutPort(*client)
			return requestIf(!strings.HasPrefix(request, "- - -")) // as a TCP listener has
		},
	}).format()
}

const maxCaptures = 8

// haproxyFormat is that of "option httplog" and "option httpslog".
var haproxyFormat = (&textFormat{
	dialect: dialect{name: "haproxy", names: spellings{
		colAddress: "client_ip", colTime: "request_date", colDuration: "Ta:ms", colStatus: "status_code", colRequest: "http_request",
	}},
	layouts: []string{`${client_ip:port} [$request_date] $frontend_name $backend_name $_/$_/$_/$_/$Ta ${status_code:status} $capture1 "$http_request"`},
	time:    "request_date", enough: "http_request", foreign: "not in HAProxy's HTTP log format",
	// A failed handshake, or a TCP connection.
	others: regexp.MustCompile(`^\S+:\d+ \[\d\d/\w+/[\d:.]+\] (\S+: |\S+ \S+ [+\d-]+/[+\d-]+/[+\d-]+ )`),
	tidied: "client_ip Ta http_request backend_name capture1 capture2 capture3 capture4 capture5 capture6 capture7 capture8",
	tidy:   tidyHAProxy, rename: captureNames,
}).format()

func tidyHAProxy(v []string) error {
	client, took, request, backend, captures := &v[0], &v[1], &v[2], &v[3], v[4:4+maxCaptures]
	*backend, _ = cutByte(*backend, '/') // its server follows
	if strings.HasPrefix(*took, "+") {   // logged before the response was sent
		*took = ""
	}
	*client, *request = withoutPort(*client), unescapeHAProxy(*request)
	// The request's captured headers are in the first braces.
	_, headers, _ := strings.Cut(captures[0], " {")
	headers, _, _ = strings.Cut(headers, "}")
	for i := range captures {
		captures[i], headers, _ = strings.Cut(headers, "|")
		captures[i] = unescapeHAProxy(captures[i])
	}
	return nil
}

// unescapeHAProxy undoes escapes such as #22.
func unescapeHAProxy(v string) string {
	if !strings.Contains(v, "#") {
		return v
	}
	plain, _ := url.PathUnescape(strings.NewReplacer("%", "%25", "#", "%").Replace(v))
	return cmp.Or(plain, v)
}

var userAgentPattern = regexp.MustCompile(`^[A-Za-z][\w.-]*/\d`)

// captureNames tells which headers HAProxy captured by their values, since its
// log does not name them. Callers choose those values, so most are enough.
func captureNames(found sample) spellings {
	names := spellings{}
	for i := maxCaptures; i > 0; i-- {
		name := fmt.Sprint("capture", i)
		switch {
		case found.most(name, userAgentPattern.MatchString):
			names[colUserAgent] = name
		case found.most(name, isHops):
			names[colForwardedFor] = name
		case found.most(name, func(v string) bool { return strings.Contains(v, ".") && peerName(v) != "" }):
			names[colHost] = name
		}
	}
	return names
}
