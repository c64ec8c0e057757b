package ledger

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// maxKeyText leaves room for a row's other names, in the 2,700 bytes that PostgreSQL indexes.
const maxKeyText = 2400

// An entry is what one key was served over a moment. It is a line of the journal,
// so its JSON may only gain fields.
type entry struct {
	Budget string `json:"budget"`
	// Key and Caller are as the database has them.
	Key    string `json:"key"`
	Caller string `json:"caller,omitempty"`
	// Began is when the first of the requests did, in the policy's zone. All began on its day.
	Began time.Time `json:"began"`
	// Hourly is set if they also began in its hour, and that is to be kept.
	Hourly   bool  `json:"hourly,omitempty"`
	Requests int64 `json:"requests"`
	Cost     int64 `json:"cost"`
	// Counted is the part of Cost that the key's quotas have counted.
	Counted int64       `json:"counted,omitempty"`
	Tokens  weir.Tokens `json:"tokens,omitzero"`

	// These are the tally's. Key and Caller are made from them, off the requests' path.
	of     tallyKey
	latest weir.Identity
}

func (e *entry) add(more *entry) {
	if more.Began.Before(e.Began) {
		e.Began = more.Began
	}
	e.Requests += more.Requests
	e.Cost += more.Cost
	e.Counted += more.Counted
	addTokens(&e.Tokens, more.Tokens)
}

func addTokens(sum *weir.Tokens, more weir.Tokens) {
	sum.Input += more.Input
	sum.Cached += more.Cached
	sum.Output += more.Output
	sum.Estimated += more.Estimated
}

// encode returns a line for each of a tally's entries.
func encode(entries []*entry) []byte {
	var lines bytes.Buffer
	out := json.NewEncoder(&lines)
	out.SetEscapeHTML(false)
	for _, e := range entries {
		e.Key, e.Caller = storedKey(e.of.key), storedCaller(e.of.key, e.latest)
		_ = out.Encode(e) // it has nothing that fails to encode
	}
	return lines.Bytes()
}

// decode reads a line. It rejects whatever the database could, so that no line blocks those after it.
func decode(line []byte) (*entry, error) {
	e := new(entry)
	if err := json.Unmarshal(line, e); err != nil {
		return nil, err
	}
	names := e.Budget + e.Key + e.Tokens.Model
	if e.Budget == "" || e.Began.IsZero() || len(names) > maxKeyText+200 || strings.ContainsRune(names+e.Caller, 0) {
		return nil, errors.New("it is not an entry")
	}
	return e, nil
}

// storedKey is a key's query, or its start and a digest if that is too long.
func storedKey(key weir.Key) string {
	text := database.KeyQuery(key)
	if len(text) <= maxKeyText {
		return text
	}
	start := text[:maxKeyText/2]
	if i := strings.LastIndexAny(start, "%&"); i >= len(start)-80 {
		start = start[:i]
	}
	return fmt.Sprintf("%s...%.16x", start, sha256.Sum256([]byte(text)))
}

// storedCaller has what else than the key chooses its quotas, and the key itself if storedKey cuts that.
func storedCaller(key weir.Key, who weir.Identity) string {
	var rest weir.Key
	if who.Application != key.Application {
		rest.Application = who.Application
	}
	if who.Person != key.Person {
		rest.Person = who.Person
	}
	if who.Values != key.Values {
		rest.Values = who.Values
	}
	text := database.KeyQuery(rest)
	if who.Tier != "" {
		text += "&tier=" + url.QueryEscape(who.Tier)
	}
	if whole := database.KeyQuery(key); len(whole) > maxKeyText {
		text += "&key=" + url.QueryEscape(whole)
	}
	return text
}

// readKey is the reverse of storedKey and storedCaller.
func readKey(stored, caller string) (weir.Key, weir.Identity) {
	extra, _ := url.ParseQuery(caller) // storedCaller wrote it
	key, rest := database.ParseKey(cmp.Or(extra.Get("key"), stored)), database.ParseKey(caller)
	return key, weir.Identity{
		Application: cmp.Or(rest.Application, key.Application), Person: cmp.Or(rest.Person, key.Person),
		Values: cmp.Or(rest.Values, key.Values), Tier: extra.Get("tier"),
	}
}
