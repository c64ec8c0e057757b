package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"

	"github.com/weir/weir/internal/engine/store"
)

// A key is PREFIX:v1:{TAG}:CATEGORY, with "/trial" after it for a trial, and
// then "/PERIOD" for a sliding log's list. The version changes if the format
// ever does in a way that older nodes could misread.
const formatVersion = "v1"

// A tag stands for a principal: 128 bits of its SHA-256. It keeps keys short and
// callers' text out of them, and as a hash tag it puts all of a principal's keys
// in one slot of a Cluster.
type tag [22]byte

func tagOf(p *store.Principal) (t tag) {
	b := binary.AppendUvarint(make([]byte, 0, 128), uint64(len(p.Application)))
	b = binary.AppendUvarint(b, uint64(len(p.Person)))
	b = append(append(b, p.Application...), p.Person...)
	if p.Address.IsValid() {
		address := p.Address.As16()
		b = append(b, address[:]...)
	}
	sum := sha256.Sum256(b)
	base64.RawURLEncoding.Encode(t[:], sum[:16])
	return t
}

func (s *Store) key(t *tag, b *store.Budget) string {
	trial := ""
	if b.Trial {
		trial = "/trial"
	}
	return s.prefix + string(t[:]) + "}:" + b.Category + trial
}

func listKey(key string, period int64) string { return key + "/" + strconv.FormatInt(period, 10) }

const slots = 16384

// slot is the CRC-16/XMODEM of the tag, as Redis Cluster takes it. go-redis
// does not export its own.
func (t *tag) slot() uint16 {
	var crc uint16
	for _, c := range t {
		x := crc>>8 ^ uint16(c)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slots
}
