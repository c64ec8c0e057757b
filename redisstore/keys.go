package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"

	"github.com/weir/weir/internal/engine/store"
)

// A key in Redis is PREFIX:v1:{TAG}:NAME, where the name is the budget's stored
// one. A sliding log's list has "/PERIOD" after that. The version changes if the
// format ever does in a way that older nodes could misread.
//
// The tag is the digest of the budget's key, except on a Cluster. One script
// cannot span its slots, so there the tag is the digest of the parts that are
// common to the budgets which are charged together. If those are not the whole
// key, "#DIGEST" follows the name.
const formatVersion = "v1"

// A digest is 128 bits of SHA-256. It keeps keys short and callers' text out of them.
type digest [22]byte

func digestOf(key []byte) (d digest) {
	sum := sha256.Sum256(key)
	base64.RawURLEncoding.Encode(d[:], sum[:16])
	return d
}

// ownDigest stands for a budget's key. A budget whose parts change has other
// keys, even where the values are the same.
func ownDigest(b *store.Budget, key []byte) digest {
	if b.Per == store.Principal {
		return digestOf(key)
	}
	return digestOf(append(append(append(make([]byte, 0, 128), b.Per...), '\n'), key...))
}

// tagOf returns the tag that places a budget's key by some of its parts.
func tagOf(b *store.Budget, key []byte, common store.Parts) digest {
	return digestOf(store.AppendSubkey(make([]byte, 0, 128), key, b.Per, common))
}

// redisKey returns the key in Redis with that digest and tag.
func (s *Store) redisKey(b *store.Budget, own, tag *digest) string {
	if *own == *tag {
		return s.prefix + string(tag[:]) + "}:" + b.StoredName()
	}
	return s.prefix + string(tag[:]) + "}:" + b.StoredName() + "#" + string(own[:])
}

// locate returns where a budget's key is in Redis. The slot is 0 unless there are slots.
func (s *Store) locate(b *store.Budget, key []byte) (name string, slot uint16) {
	own := ownDigest(b, key)
	if !s.slotted.Load() {
		return s.redisKey(b, &own, &own), 0
	}
	tag := tagOf(b, key, b.Common)
	return s.redisKey(b, &own, &tag), tag.slot()
}

func listKey(key string, period int64) string { return key + "/" + strconv.FormatInt(period, 10) }

const slots = 16384

// slot is the CRC-16/XMODEM of a tag, as Redis Cluster takes it. go-redis does
// not export its own.
func (d *digest) slot() uint16 {
	var crc uint16
	for _, c := range d {
		x := crc>>8 ^ uint16(c)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slots
}
