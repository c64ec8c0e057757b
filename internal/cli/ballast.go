package cli

import "os"

// ballast makes the collector wait for 32 MiB more garbage, unless the operator
// has tuned it. A gateway's live heap is a few megabytes, so it would otherwise
// collect fifty times a second. A higher GOGC would do the same, but multiply
// the memory of a million principals too. The ballast is never touched, so it
// is not resident.
func ballast() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	return make([]byte, 32<<20)
}
