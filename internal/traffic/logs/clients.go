package logs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// listPattern finds a word, or several that are joined by commas.
var listPattern = regexp.MustCompile(`(?:\S+, )*\S+`)

// checkOneAddress refuses combined lines that begin with both the peer and X-Forwarded-For,
// unless the address that would be taken is the client's. The error has the --log-format
// that seems to fit.
func checkOneAddress(src *source) error {
	bare := func(word string) string { return strings.Trim(word, `"()[]`) }
	var (
		words        []string // before the time, in the last line with two addresses
		at           [2]int   // where it has them
		tail         string
		lines, pairs int
		lists        [2]int
		distinct     = [2]map[string]bool{{}, {}}
	)
	for _, text := range src.first(10 * voters) {
		client, rest, _ := strings.Cut(text, `] "`)
		client = client[:max(0, strings.LastIndex(client, " ["))]
		lines += min(len(client), 1)
		if !strings.Contains(strings.TrimRight(client, " -"), " ") { // as with most, it is one word
			continue
		}
		all := listPattern.FindAllString(client, 8)
		isAddress := func(word string) bool { return isHops(bare(word)) }
		first := slices.IndexFunc(all, isAddress)
		second := first + 1 + slices.IndexFunc(all[first+1:], isAddress)
		if second == first || bare(all[first]) == bare(all[second]) {
			continue
		}
		words, at, tail = all, [2]int{first, second}, rest
		pairs++
		for i := range at {
			distinct[i][words[at[i]]] = true
			lists[i] += min(strings.Count(words[at[i]], ","), 1)
		}
	}
	if pairs == 0 || 20*pairs < lines {
		return nil
	}
	// The clients are where the lists are, or else the more varied, or else the public.
	private := func(i int) bool { return lastHop(bare(words[at[i]])).IsPrivate() }
	lead := cmp.Or(lists[0]-lists[1], len(distinct[0])-len(distinct[1]))
	clientsFirst := lead > 0 || lead == 0 && private(1) && !private(0)
	likeVirtualHost := at[1] == 1 && words[1] == bare(words[1]) && len(words) > 3
	if lists == [2]int{} && likeVirtualHost != clientsFirst {
		return nil
	}
	variables := []string{"$remote_addr", "$http_x_forwarded_for"}
	if clientsFirst {
		slices.Reverse(variables)
	}
	layout := append(slices.Repeat([]string{"$other"}, len(words)-1), "$remote_user", `[$time_local] "$request" $status`)
	for i := range at {
		layout[at[i]] = strings.Replace(words[at[i]], bare(words[at[i]]), variables[i], 1)
	}
	if strings.Count(tail, `"`) >= 5 {
		layout = append(layout, `$body_bytes_sent "$http_referer" "$http_user_agent"`)
	}
	return fmt.Errorf("its lines have two addresses before the time, and weir cannot be sure which is the client's. If this is their layout, give it:\n  --log-format '%s'",
		strings.Join(layout, " "))
}
