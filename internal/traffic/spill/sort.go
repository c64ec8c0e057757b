package spill

import (
	"cmp"
	"slices"
)

// blockSize is about how much of each run a Cursor holds at once.
const blockSize = 16 << 10

// A Sorter is a merge sort of any number of records, by two keys. It sorts a few hundred
// thousand at a time into runs, which a Cursor merges. Ties stay in the order of Add. Most
// logs are nearly in order, so their runs hardly overlap and the merge costs next to nothing.
type Sorter struct {
	space *Space
	runs  [][]Block

	// The records of the next run.
	entries []entry
	data    []byte
}

type entry struct {
	major           int64
	minor, from, to uint32
}

// NewSorter returns a Sorter that keeps its runs in s.
func (s *Space) NewSorter() *Sorter { return &Sorter{space: s} }

// Buffer returns what to append a record to, for Add.
func (s *Sorter) Buffer() []byte { return s.data }

// Add takes what Buffer returned, with a record appended.
func (s *Sorter) Add(major int64, minor uint32, buffer []byte) {
	s.entries = append(s.entries, entry{major, minor, uint32(len(s.data)), uint32(len(buffer))})
	s.data = buffer
	if len(s.data)+24*len(s.entries) >= min(s.space.Memory()/32, 8<<20) {
		s.writeRun()
	}
}

// writeRun puts before each record how much its major key has risen, and its minor key if
// it has one.
func (s *Sorter) writeRun() {
	slices.SortFunc(s.entries, func(a, b entry) int {
		if a.major != b.major {
			return cmp.Compare(a.major, b.major)
		}
		return cmp.Or(cmp.Compare(a.minor, b.minor), cmp.Compare(a.from, b.from))
	})
	var (
		blocks []Block
		block  []byte
		last   int64
	)
	for i, e := range s.entries {
		block = Append(block, uint64(e.major-last)<<1|uint64(min(e.minor, 1)))
		if e.minor != 0 {
			block = Append(block, uint64(e.minor))
		}
		block, last = append(block, s.data[e.from:e.to]...), e.major
		if len(block) >= blockSize || i == len(s.entries)-1 {
			blocks, block = append(blocks, s.space.Put(block)), block[:0]
		}
	}
	s.space.Reserve(2*blockSize+40*len(blocks), "the lists of sorted requests")
	s.runs, s.entries, s.data = append(s.runs, blocks), s.entries[:0], s.data[:0]
}

// Finish is called after the last Add.
func (s *Sorter) Finish() {
	s.writeRun()
	s.entries, s.data = nil, nil
}

// Free gives back the memory of records that will not be read again.
func (s *Sorter) Free() {
	for _, run := range s.runs {
		s.space.Reserve(-2*blockSize-40*len(run), "")
		s.space.Free(run)
	}
}

// A Cursor reads a Sorter's records in order.
type Cursor struct {
	space   *Space
	readers Heap[*Record]
	started bool
}

// A Record is the next of a run. It must be read to its end, and no further.
type Record struct {
	Major int64
	Minor uint32
	Reader

	run  int // which breaks ties
	left []Block
	room []byte
}

func (r *Record) next(space *Space) bool {
	for !r.More() {
		if len(r.left) == 0 || space.Err() != nil {
			return false
		}
		r.Reader, r.left = NewReader(space.Get(r.left[0], &r.room)), r.left[1:]
	}
	head := r.Uint()
	r.Major, r.Minor = r.Major+int64(head)>>1, 0
	if head&1 != 0 {
		r.Minor = r.Uint32()
	}
	return true
}

// Cursor returns a Cursor before the first record. Several may be in use at once.
func (s *Sorter) Cursor() *Cursor {
	c := &Cursor{space: s.space}
	c.readers.Less = func(x, y **Record) bool {
		a, b := *x, *y
		return a.Major < b.Major || a.Major == b.Major && (a.Minor < b.Minor || a.Minor == b.Minor && a.run < b.run)
	}
	for i, blocks := range s.runs {
		if r := (&Record{run: i, left: blocks}); r.next(s.space) {
			c.readers.Push(r)
		}
	}
	return c
}

// Next returns nil at the end, which comes early if the Space has failed.
func (c *Cursor) Next() *Record {
	if c.started && len(c.readers.Items) > 0 {
		r := c.readers.Items[0]
		major, minor := r.Major, r.Minor
		if !r.next(c.space) {
			c.readers.Pop()
		} else if r.Major != major || r.Minor != minor {
			c.readers.FixFirst()
		}
	}
	c.started = true
	if len(c.readers.Items) == 0 {
		return nil
	}
	return c.readers.Items[0]
}
