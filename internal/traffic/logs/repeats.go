package logs

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"math/bits"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

var hashSeed = maphash.MakeSeed()

// copies finds a file whose text is that of an earlier one, however each is
// compressed. Files are only compared whole if they begin alike.
type copies struct {
	byHead map[uint64]string // by the hash of its head, the first file that began so
	whole  map[uint64]string
	hashed map[string]bool // the files that are in whole
}

// add records a file that gave requests.
func (c *copies) add(path, head string) {
	if c.byHead == nil {
		c.byHead, c.whole, c.hashed = map[uint64]string{}, map[uint64]string{}, map[string]bool{}
	}
	hash := maphash.String(hashSeed, head)
	c.byHead[hash] = cmp.Or(c.byHead[hash], path)
}

// original returns the earlier file of which path is a copy, or "".
func (c *copies) original(ctx context.Context, path, head string) (string, error) {
	earlier := c.byHead[maphash.String(hashSeed, head)]
	if earlier == "" || len(head) < headSize {
		return earlier, nil
	}
	for _, p := range []string{earlier, path} {
		// A pipe cannot be read twice. If it is a copy, overlaps will say so.
		if info, err := os.Stat(p); p == stdinPath || err != nil || !info.Mode().IsRegular() || c.hashed[p] {
			continue
		}
		sum, err := hashText(ctx, p)
		if err != nil || c.whole[sum] != "" {
			return c.whole[sum], err
		}
		c.whole[sum], c.hashed[p] = p, true
	}
	return "", nil
}

func hashText(ctx context.Context, path string) (uint64, error) {
	text, closeInput, err := openInput(ctx, path, nil, new(atomic.Int64))
	if err != nil {
		return 0, err
	}
	defer closeInput()
	var hash maphash.Hash
	hash.SetSeed(hashSeed)
	_, err = io.Copy(&hash, text)
	return hash.Sum64(), err
}

// maxSightings bounds the sample of an overlaps, at 1 MiB. Of 100 million
// requests, it finds a repeated stretch of about 20,000.
const maxSightings = 1 << 15

// overlaps finds the same requests in two parts of the input. It keeps a sample
// that is chosen by the requests' content, so every copy of a request is in it
// or none is.
type overlaps struct {
	parts  []logPart
	sample []sighting
	level  int // one request in 2^level is kept
}

// A logPart is a file, or one of the logs that were joined to make it.
type logPart struct {
	path                         string
	start, previous, first, last int64 // in seconds
}

type sighting struct {
	request uint64 // a hash of all but its time
	millis  int64
	part    int32
	level   uint8 // the highest at which it is kept
	whole   bool  // its time has no fraction
}

func (o *overlaps) startPart(path string) { o.parts = append(o.parts, logPart{path: path}) }

func (o *overlaps) add(requests []Request) {
	for i := range requests {
		r, p := &requests[i], &o.parts[len(o.parts)-1]
		second := r.Time / 1000
		// A log that goes from its latest time back to its first is another log.
		if second <= p.start && p.previous >= max(p.last-1, p.start+10) && len(o.parts) < maxSightings {
			o.startPart(p.path)
			p = &o.parts[len(o.parts)-1]
		}
		if p.start == 0 {
			p.start, p.first = second, second
		}
		p.previous, p.first, p.last = second, min(p.first, second), max(p.last, second)
		// This runs for every request, so it mixes only what is at hand.
		address := r.Address.As16()
		mixed := (uint64(second)<<24 ^ binary.BigEndian.Uint64(address[8:]) ^ uint64(len(r.Path)+len(r.Person)<<8)<<48) * 0x9e3779b97f4a7c15
		level := bits.LeadingZeros64((mixed ^ mixed>>32) * 0xd6e8feb86659fd93)
		if level < o.level {
			continue
		}
		type identity struct {
			address                                                   [16]byte
			forwarded, application, person, method, path, query, node string
			status                                                    int
		}
		request := maphash.Comparable(hashSeed, identity{address, r.ForwardedFor, r.Application, r.Person, r.Method, r.Path, r.Query, r.Node, r.Status})
		o.sample = append(o.sample, sighting{request, r.Time, int32(len(o.parts) - 1), uint8(level), r.WholeSecond})
		for len(o.sample) == maxSightings {
			o.level++
			o.sample = slices.DeleteFunc(o.sample, func(s sighting) bool { return int(s.level) < o.level })
		}
	}
}

// shared is what the sample shows two parts to have in common.
type shared struct {
	count       int
	first, last int64
	request     uint64
	varied      bool // the requests are not all alike, as a health check's are
}

// compare returns what each pair of parts shares, and each part's sampled seconds.
func (o *overlaps) compare() (map[[2]int32]*shared, [][]int64) {
	type key struct {
		request uint64
		second  int64
	}
	latest, pairs, seconds := map[key]sighting{}, map[[2]int32]*shared{}, make([][]int64, len(o.parts))
	for _, s := range o.sample {
		second := s.millis / 1000
		other, seen := latest[key{s.request, second}]
		if seen && other.part == s.part {
			continue
		}
		latest[key{s.request, second}], seconds[s.part] = s, append(seconds[s.part], second)
		// Times match to the millisecond, unless either has only whole seconds.
		if pair := [2]int32{other.part, s.part}; seen && (s.millis == other.millis || s.whole || other.whole) {
			both := cmp.Or(pairs[pair], &shared{first: second, last: second, request: s.request})
			both.count, both.varied = both.count+1, both.varied || s.request != both.request
			both.first, both.last, pairs[pair] = min(both.first, second), max(both.last, second), both
		}
	}
	return pairs, seconds
}

// report warns of two parts if, over the time that both cover, nearly all the
// requests of one are in the other. Two servers share some by chance.
func (o *overlaps) report(to *Summary) {
	if len(o.parts) < 2 {
		return
	}
	pairs, seconds := o.compare()
	var found []string
	for _, pair := range slices.SortedFunc(maps.Keys(pairs), func(a, b [2]int32) int { return slices.Compare(a[:], b[:]) }) {
		a, b, both := &o.parts[pair[0]], &o.parts[pair[1]], pairs[pair]
		inBoth := func(second int64) bool { return second >= max(a.first, b.first) && second <= min(a.last, b.last) }
		ofA, ofB := count(seconds[pair[0]], inBoth), count(seconds[pair[1]], inBoth)
		of := min(ofA, ofB)
		if !both.varied {
			of = max(ofA, ofB)
		}
		// Rotation splits one second between two files, which proves nothing.
		lasting := both.last-both.first > 1 || both.count >= min(len(seconds[pair[0]]), len(seconds[pair[1]]))
		if both.count < 2 || !lasting || 5*both.count < 4*of {
			continue
		}
		where := fmt.Sprintf("in both %s and %s", Printable(a.path), Printable(b.path))
		if a.path == b.path {
			where = "in " + Printable(a.path) + " twice"
		}
		found = append(found, fmt.Sprintf("%s, from about %s to %s UTC", where,
			time.Unix(both.first, 0).UTC().Format(time.DateTime), time.Unix(both.last, 0).UTC().Format(time.DateTime)))
	}
	if len(found) > 1 {
		found[0] += fmt.Sprintf(" (other such overlaps: %d)", len(found)-1)
	}
	if found != nil {
		to.warn("The same requests seem to be " + found[0] + ". They were counted twice, which doubles peaks and refusals: leave one copy out.")
	}
}
