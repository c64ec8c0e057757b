package logs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A column is a meaning that a CSV column, JSON key or span attribute can have.
type column uint8

const (
	colTime column = iota
	colDate
	colMethod
	colHost
	colPath
	colRequest // "GET /x", with or without a protocol
	colStatus
	colAddress
	colForwardedFor
	colApplication
	colPerson
	colTier
	colCategory
	colCost
	colService

	// The rest cannot be named by --field.
	colMessage  // may be a line of an access log
	colEndTime  // a time known to mark the request's end
	colDuration // seconds before colEndTime
	colKind     // Caddy's logger, a span's kind
	colSeq
	colEdgeTime
	colEdgeSeq
	colNode
	colPreflight
	colCategoryGiven
	colCostGiven
	colTierAssigned
	columnCount
)

// fieldNames are the left sides of --field, indexed by column.
var fieldNames = []string{
	"time", "date", "method", "host", "path", "request", "status", "address", "forwarded_for",
	"application", "person", "tier", "category", "cost", "service",
}

// spellings lists the names of each column, best first.
type spellings map[column]string

var usualNames = spellings{
	colTime: `start_time start_timestamp started_at StartUTC StartLocal request_start timestamp time_utc timestamp_utc
		timestamp_ms timestamp_us timestamp_ns time_ms_epoch date_time datetime_utc event_time event_timestamp request_timestamp
		requested_at request_time_epoch EdgeStartTimestamp TimeGenerated ts time created_at logged_at occurred_at received_at
		log_time epoch epoch_ms unix_time ts_ms start when t`,
	colDate:     `date date_utc request_date log_date day`,
	colEndTime:  `msec time_iso8601 time_local`,
	colDuration: `request_time`,
	colMethod:   `method http.request.method http.method request_method req.method httpRequest.requestMethod ClientRequestMethod cs-method verb`,
	colHost:     `http.host request_host url.domain http.url_details.host authority ClientRequestHost host server_name vhost domain`,
	colPath: `path url.path http.url_details.path http.path request_path http.target request_uri ClientRequestURI ClientRequestPath
		cs-uri-stem uri url url.full url.original http.url request_url httpRequest.requestUrl endpoint route http.route http.path_group`,
	colRequest: `request request_line resource resource_name`,
	colStatus: `status_code http.response.status_code http.status_code http.status response.status response.status_code
		response_code res.statusCode httpRequest.status EdgeResponseStatus sc-status status`,
	colAddress: `address client_ip client.address client_addr client_ip_address network.client.ip http.client_ip ip ip_address ip_addr
		remote_ip remote_addr remote_address source_ip source.address src_ip user_ip httpRequest.remoteIp c-ip addr
		remote_host peer client`,
	colForwardedFor: `forwarded_for x-forwarded-for http_x_forwarded_for request_x-forwarded-for xff`,
	colApplication:  `application application_id client_id app_id app api_key_id api_key`,
	colPerson: `person person_id usr.id user_id enduser.id user usr username usr.name remote_user principal uid sub
		usr.email user.email email customer_id customer account_id`,
	colTier:          `tier plan`,
	colCategory:      `category`,
	colCost:          `cost`,
	colService:       `service service.name`,
	colMessage:       `content message`,
	colCategoryGiven: `category_given`,
	colCostGiven:     `cost_given`,
	colTierAssigned:  `tier_assigned`,
}

// A meaning is what a name stands for. The lowest rank wins.
type meaning struct {
	column column
	rank   int
}

// Ranks of --field: the name as typed, then its other spellings.
const (
	rankTyped = iota + 1
	rankRespelled
	rankUsual
)

// A vocabulary maps folded names to their meanings.
type vocabulary map[string]meaning

// newVocabulary merges sets of names. A later set replaces a column's names.
func newVocabulary(sets ...spellings) vocabulary {
	merged := spellings{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	v := vocabulary{}
	for col, names := range merged {
		for i, name := range strings.Fields(names) {
			v[fold(name)] = meaning{col, rankUsual + i}
		}
	}
	return v
}

var usualVocabulary = newVocabulary(usualNames)

// fold drops letter case and punctuation, so that "User ID", userId, @user.id
// and a nested user.id are one name.
func fold(name string) string { return string(appendFolded(nil, name)) }

func appendFolded(b []byte, name string) []byte {
	for _, r := range name {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			b = append(b, byte(r))
		case unicode.IsLetter(r), unicode.IsDigit(r):
			b = utf8.AppendRune(b, unicode.ToLower(r))
		}
	}
	return b
}

// A mapping is one --field.
type mapping struct {
	column       column
	name, folded string
	matched      bool
}

// CheckFields returns the error that Read would for a key of Options.Fields
// that no format has.
func CheckFields(fields map[string]string) error {
	_, err := parseMappings(fields)
	return err
}

func parseMappings(fields map[string]string) ([]mapping, error) {
	var mappings []mapping
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		i := slices.IndexFunc(fieldNames, func(name string) bool { return fold(name) == fold(field) })
		if i < 0 {
			return nil, fmt.Errorf("--field NAME=COLUMN: the name %q is not one of %s", field, strings.Join(fieldNames, ", "))
		}
		name := strings.TrimSpace(fields[field])
		mappings = append(mappings, mapping{column: column(i), name: name, folded: fold(name)})
	}
	return mappings, nil
}
