package ledger

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

const (
	// segmentBytes is the size at which a new file is begun, so that the old one can be removed.
	segmentBytes = 16 << 20
	// maxJournalBytes is about 30 million entries. Past it they wait in the tally, added up.
	maxJournalBytes = 4 << 30
	// retryDiskAfter spares a failing disk, and the work of encoding for it.
	retryDiskAfter = time.Second

	journalSuffix = ".jsonl"
)

// A journal is the files in which entries wait for the database. Each run of a node
// writes its own, as RUN.NAME.jsonl, and holds a lock on RUN.lock. Whoever finds that
// free takes over the run's files, so nodes can share a folder. RUN is made of the names
// of the database and a random part, joined by hyphens.
type journal struct {
	folder string
	// databaseNames returns what tells this node's database from others.
	databaseNames func() []string
	log           *slog.Logger

	// saving is held from taking entries until they are in a file or put back.
	saving   sync.Mutex
	run      *run      // nil until there is a file
	current  *segment  // nil if the next entry begins a file
	failedAt time.Time // zero while the disk works

	mu       sync.Mutex
	segments []*segment      // that have not been wholly added
	foreign  map[string]bool // the runs of another database that have been logged
}

type run struct {
	name  string
	lock  *flock.Flock
	ended bool // and so has been taken over, and gets no more files
}

// A segment is a file of the journal, or the same lines in memory.
type segment struct {
	name        string
	data        io.ReaderAt
	size, added atomic.Int64
	// complete is set once it grows no more.
	complete atomic.Bool

	run     *run
	file    *os.File
	synced  int64
	entries []*entry // for one in memory
}

// check begins a file, so that a disk which takes none is logged at the start.
func (j *journal) check() {
	j.saving.Lock()
	defer j.saving.Unlock()
	if j.folder != "" {
		_ = j.append(nil) // which logs a failure
	}
}

// worthTrying reports whether append may work. Hold saving.
func (j *journal) worthTrying(stopping bool) bool {
	return j.folder != "" && (stopping || time.Since(j.failedAt) >= retryDiskAfter && j.waitingBytes() < maxJournalBytes)
}

// append writes whole lines, or nothing. Hold saving.
func (j *journal) append(lines []byte) error {
	err := j.write(lines)
	switch {
	case err != nil && j.failedAt.IsZero():
		j.log.Error("the ledger cannot write to its folder, so what the database has yet to take is in memory alone",
			"folder", j.folder, "error", err, "fix", "make room, or give --ledger-dir a folder that can be written and that outlasts the process")
	case err == nil && !j.failedAt.IsZero():
		j.log.Info("the ledger can write to its folder again", "folder", j.folder)
	}
	j.failedAt = time.Time{}
	if err != nil {
		j.failedAt = time.Now()
	}
	return err
}

func (j *journal) write(lines []byte) (err error) {
	if j.current == nil {
		if j.current, err = j.create(rand.Text()); err != nil {
			return err
		}
	}
	s := j.current
	if _, err = s.file.WriteAt(lines, s.size.Load()); err != nil {
		// The caller still has all of them, so none may be found here after a crash.
		return errors.Join(err, s.file.Truncate(s.size.Load()))
	}
	if s.size.Add(int64(len(lines))) >= segmentBytes {
		s.complete.Store(true)
		j.current = nil
	}
	return nil
}

// create begins a file of this run.
func (j *journal) create(name string) (*segment, error) {
	if j.run == nil {
		if err := os.MkdirAll(j.folder, 0o700); err != nil {
			return nil, err
		}
		// Nobody else can know of the lock yet, since runs are found by their files.
		own, err := j.lockRun(strings.Join(append(j.databaseNames(), rand.Text()), "-"))
		if err != nil {
			return nil, err
		}
		j.run = own
	}
	return j.open(j.run, j.run.name+"."+name+journalSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

var errRunning = errors.New("its node is running")

func (j *journal) lockRun(name string) (*run, error) {
	r := &run{name: name, lock: flock.New(filepath.Join(j.folder, name+".lock"))}
	locked, err := r.lock.TryLock()
	if err == nil && !locked {
		err = errRunning
	}
	return r, err
}

func (j *journal) open(r *run, name string, flags int) (*segment, error) {
	file, err := os.OpenFile(filepath.Join(j.folder, name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &segment{name: name, data: file, file: file, run: r, synced: size}
	s.size.Store(size)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.segments = append(j.segments, s)
	return s, nil
}

// nameInDatabase is the part of a file's name after its run's, which is random. So a
// segment in memory keeps its name when it is saved.
func (s *segment) nameInDatabase() string {
	return strings.TrimPrefix(filepath.Ext("."+strings.TrimSuffix(s.name, journalSuffix)), ".")
}

// adopt saves the lines of a segment that was in memory, and that the database may or may not have. Call close next.
func (j *journal) adopt(name string, lines []byte) (err error) {
	j.saving.Lock()
	defer j.saving.Unlock()
	if j.current, err = j.create(name); err != nil { // as it is with no folder
		return err
	}
	return j.write(lines)
}

// waiting returns the segments that the database may lack something of.
func (j *journal) waiting() []*segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.segments)
}

func (j *journal) waitingBytes() (bytes int64) {
	for _, s := range j.waiting() {
		bytes += s.size.Load() - s.added.Load()
	}
	return bytes
}

// takeOver opens the files of the runs that have ended, unless they are for another database.
func (j *journal) takeOver() error {
	found, err := os.ReadDir(j.folder)
	if j.folder == "" || err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil // there is no such folder, which append says if it matters
	}
	byRun := map[string][]string{}
	for _, f := range found {
		if name, _, _ := strings.Cut(f.Name(), "."); strings.HasSuffix(f.Name(), journalSuffix) {
			byRun[name] = append(byRun[name], f.Name())
		}
	}
	for _, s := range j.waiting() {
		delete(byRun, s.run.name)
	}
	for name, files := range byRun {
		err = errors.Join(err, j.takeOverRun(name, files))
	}
	return err
}

func (j *journal) takeOverRun(name string, files []string) error {
	r, err := j.lockRun(name)
	if errors.Is(err, errRunning) {
		return nil
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(j.databaseNames(), func(own string) bool { return slices.Contains(strings.Split(name, "-"), own) }) {
		if !j.foreign[name] {
			j.foreign[name] = true
			j.log.Warn("part of another database's ledger waits in this folder, and is left there", "file", filepath.Join(j.folder, files[0]), "fix", "start weir once with that database")
		}
		return r.lock.Unlock()
	}
	r.ended = true
	for _, file := range files {
		s, errOfFile := j.open(r, file, os.O_RDONLY)
		if errOfFile == nil {
			s.complete.Store(true)
		} else if !errors.Is(errOfFile, fs.ErrNotExist) { // another node has just added it
			err = errOfFile
		}
	}
	j.releaseIfDone(r)
	return err
}

// remove deletes a file. One that cannot be deleted is found again, and adds nothing then.
func (j *journal) remove(s *segment) {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
	j.mu.Lock()
	j.segments = slices.DeleteFunc(j.segments, func(other *segment) bool { return other == s })
	j.mu.Unlock()
	if s.run.ended {
		j.releaseIfDone(s.run)
	}
}

// releaseIfDone removes the lock of a run that has ended, once none of its files is open here.
func (j *journal) releaseIfDone(r *run) {
	if !slices.ContainsFunc(j.waiting(), func(s *segment) bool { return s.run == r }) {
		_ = r.lock.Unlock()
		_ = os.Remove(r.lock.Path()) // a lock that is left does no harm
	}
}

// sync makes what has been written outlast a power cut.
func (j *journal) sync() {
	for _, s := range j.waiting() {
		if size := s.size.Load(); size > s.synced && s.file.Sync() == nil {
			if s.synced == 0 {
				syncFolder(j.folder)
			}
			s.synced = size
		}
	}
}

// syncFolder makes a new file's name last, on the systems that need and allow that.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// close removes what the database has, and leaves the rest for the next run.
func (j *journal) close() {
	j.sync()
	for _, s := range j.waiting() {
		if s.added.Load() == s.size.Load() {
			j.remove(s)
		}
	}
	if j.run != nil {
		j.releaseIfDone(j.run)
	}
	for _, s := range j.waiting() {
		_ = s.file.Close()
		_ = s.run.lock.Unlock()
	}
}
