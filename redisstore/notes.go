package redisstore

import (
	"context"
	_ "embed" // for the script
	"encoding/json"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed notes.lua
	notesSource string
	notesScript = redis.NewScript(notesSource)
)

func (s backend) Note(ctx context.Context, list string, notes map[string]int64) (map[string]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key := s.prefix + list + "}"
	var reply any
	if len(notes) == 0 {
		values, err := s.client.MGet(ctx, key).Result()
		if err != nil {
			return nil, err
		}
		reply = values[0]
	} else {
		input, _ := json.Marshal(notes) // strings and numbers always encode
		var err error
		reply, err = notesScript.Run(ctx, s.client, []string{key}, input).Result()
		if err != nil {
			return nil, err
		}
	}
	var noted map[string]float64
	text, _ := reply.(string)
	_ = json.Unmarshal([]byte(text), &noted) // there may be none
	all := map[string]int64{}
	for name, until := range noted {
		all[name] = int64(until)
	}
	return all, nil
}
