package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/redisstore"
)

func (c *serveCmd) openRedis(log *slog.Logger) (*redisstore.Store, error) {
	if c.RedisTimeout <= 0 {
		return nil, errors.New("--redis-timeout must be more than 0")
	}
	redis.SetLogger(redisLog{log})
	store, err := redisstore.Open(c.Redis, redisstore.Options{Prefix: c.RedisPrefix, Timeout: c.RedisTimeout, Logger: log})
	if err != nil {
		return nil, fmt.Errorf("--redis: %s", strings.TrimPrefix(err.Error(), "redisstore: "))
	}
	return store, nil
}

// redisLog demotes go-redis's line for each failed dial. The store logs an
// outage once.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, "redis client", "message", fmt.Sprintf(format, args...))
}
