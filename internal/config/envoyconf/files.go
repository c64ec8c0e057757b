package envoyconf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/internal/config/yamldoc"
)

// The bounds of a configuration.
const (
	maxBytes   = 16 << 20
	maxFiles   = 1000
	maxFolders = 8 // inside one another, which also ends a loop of links
	maxRules   = 100_000
)

// A File is the text of one.
type File struct{ Path, Text string }

// Read returns the file at path, or those in the folder and below it, by name. It
// follows links, and leaves out names that start with a dot, under which
// Kubernetes keeps its versions of a ConfigMap, and those that end in a tilde.
func Read(path string) ([]File, error) {
	r := reader{room: maxBytes}
	if err := r.read(path, 0); err != nil {
		return nil, fmt.Errorf("cannot read Envoy's configuration: %w", err)
	}
	return r.files, nil
}

type reader struct {
	files []File
	room  int64
}

func (r *reader) read(path string, depth int) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case info.IsDir() && depth == maxFolders:
		return fmt.Errorf("%s is more than %d folders deep", path, maxFolders)
	case info.IsDir():
		entries, err := os.ReadDir(path)
		for _, e := range entries {
			if err == nil && !strings.HasPrefix(e.Name(), ".") && !strings.HasSuffix(e.Name(), "~") {
				err = r.read(filepath.Join(path, e.Name()), depth+1)
			}
		}
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is neither a file nor a folder", path)
	}
	text, err := yamldoc.ReadFile(path, r.room)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	r.files, r.room = append(r.files, File{path, string(text)}), r.room-int64(len(text))
	if r.room < 0 || len(r.files) > maxFiles {
		return errors.New("it is over 16 MiB or 1,000 files: check that it is the right path")
	}
	return nil
}
