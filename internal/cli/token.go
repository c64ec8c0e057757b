package cli

import (
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
)

// adminToken returns the token from the environment, or else makes one.
func adminToken(log *slog.Logger) (token string, made bool) {
	token = strings.TrimSpace(os.Getenv(adminTokenVariable))
	switch {
	case token == "":
		return rand.Text(), true
	case len(token) < 16:
		log.Warn(adminTokenVariable+" is short enough to guess", "fix", "use the output of: openssl rand -hex 24")
	}
	return token, false
}
