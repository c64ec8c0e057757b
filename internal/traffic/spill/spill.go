// Package spill keeps a run over logs within a budget of memory. What grows with
// the number of requests goes into blocks, which move to a temporary file when
// their share of the budget is full. What must stay in memory is counted, and is an
// error past its share.
package spill

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"
)

// DefaultMemory is the budget unless the user gives another.
const DefaultMemory = 1 << 30

// A Space is one run's memory and temporary file. It is safe for concurrent use.
//
// Of the budget, 5/8 is for what is reserved and 1/8 for blocks. The rest is left
// for the program itself, the readers' buffers and the garbage collector.
//
// The first failure sticks, so that a loop need only look at Err when it ends.
type Space struct {
	memory             int64
	reserved, inBlocks atomic.Int64
	err                atomic.Pointer[error]

	mu   sync.Mutex
	file *os.File
	size int64
}

// New returns a Space with a budget of that many bytes, or the default for 0. Close it when done.
func New(memory int64) *Space {
	return &Space{memory: cmp.Or(memory, DefaultMemory)}
}

// Memory returns the budget.
func (s *Space) Memory() int { return int(min(s.memory, math.MaxInt/2)) }

// Err returns the first failure.
func (s *Space) Err() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Space) fail(err error) { s.err.CompareAndSwap(nil, &err) }

// Reserve counts n bytes that have to stay in memory, and reports whether all is
// well. what names them in the error, as in "the callers' names". A negative n
// gives bytes back.
func (s *Space) Reserve(n int, what string) bool {
	if s.reserved.Add(int64(n)) > s.memory/8*5 && n > 0 {
		s.fail(fmt.Errorf("%s do not fit in %d MiB of memory: give a larger --memory, or fewer requests with --since, --until or --exclude", what, s.memory>>20))
	}
	return s.err.Load() == nil
}

// A Block is some bytes, in memory or in the file.
type Block struct {
	data []byte
	at   int64
	size int
}

// Put keeps a copy of data.
func (s *Space) Put(data []byte) Block {
	if s.inBlocks.Add(int64(len(data))) <= s.memory/8 {
		return Block{data: bytes.Clone(data)}
	}
	s.inBlocks.Add(-int64(len(data)))
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.file == nil {
		s.file, err = os.CreateTemp("", "weir-")
		if err == nil {
			// Where an open file can lose its name, not even a kill leaves it behind.
			_ = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(data, s.size)
	}
	if err != nil {
		s.failOnDisk(err)
		return Block{}
	}
	s.size += int64(len(data))
	return Block{at: s.size - int64(len(data)), size: len(data)}
}

func (s *Space) failOnDisk(err error) {
	if cause, ok := errors.AsType[*os.PathError](err); ok {
		err = cause.Err
	}
	s.fail(fmt.Errorf("the requests do not fit in --memory, and cannot be kept in the temporary folder %s: %w. "+
		"Make room there, set TMPDIR to another folder, or give a larger --memory", os.TempDir(), err))
}

// Get returns a block's bytes, or none after a failure. It may read them into
// *room, which it grows. They are not to be modified.
func (s *Space) Get(b Block, room *[]byte) []byte {
	if b.size == 0 {
		return b.data
	}
	if cap(*room) < b.size {
		*room = make([]byte, b.size+b.size/4)
	}
	data := (*room)[:b.size]
	if _, err := s.file.ReadAt(data, b.at); err != nil {
		s.failOnDisk(err)
		return nil
	}
	return data
}

// Free gives back the memory of blocks that will not be read again.
func (s *Space) Free(blocks []Block) {
	for i := range blocks {
		s.inBlocks.Add(-int64(len(blocks[i].data)))
		blocks[i] = Block{}
	}
}

// Spilled returns how many bytes have gone to the file.
func (s *Space) Spilled() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Close removes the temporary file.
func (s *Space) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is wanted
		_ = os.Remove(s.file.Name())
	}
}
