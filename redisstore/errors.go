package redisstore

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// says reports whether err is Redis's own answer, and has that text.
func says(err error, text string) bool {
	answer, ok := errors.AsType[redis.Error](err)
	return ok && strings.Contains(answer.Error(), text)
}

// concernsOneSlot reports whether err comes from a healthy master, which has not
// run the call and may take it when it is sent again.
func concernsOneSlot(err error) bool { return says(err, "TRYAGAIN") || says(err, "CROSSSLOT") }

// mayHaveRun reports whether a call that was written, and then failed with err, may have charged anything.
func mayHaveRun(err error) bool {
	if says(err, "") {
		return says(err, "@user_script") // Redis names the line of a script that had begun
	}
	failed, ok := errors.AsType[*net.OpError](err)
	return !ok || failed.Op != "dial"
}

// explain adds the fix to an error whose own words do not lead to it.
func explain(err error) error {
	switch {
	case errors.Is(err, redis.Nil): // the script never answers nil. A sentinel does, and go-redis calls it unreachable
		return errors.New("the sentinels know no master of that name")
	case says(err, "unexpected symbol near '#'"):
		return errors.New("this Redis is too old: weir needs Redis 7.0 or later, or Valkey")
	case says(err, "MOVED "):
		return fmt.Errorf("%w: this is one node of a Cluster, so start the URL with redis+cluster://", err)
	case says(err, "can't run this command"), says(err, "ACL failure"), says(err, "NOPERM"):
		return fmt.Errorf("%w: give the user every command that docs/reference/redis.md lists", err)
	}
	return err
}
