#!lua
-- Adds to a list of notes that nodes leave for each other, and returns all that it has.
--
-- KEYS[1]  a JSON object: for each note, the time at which it lapses
-- ARGV[1]  a JSON object: for each new note, the milliseconds that it lasts

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local notes, last = cjson.decode(redis.call('MGET', KEYS[1])[1] or '{}'), now
for note, length in pairs(cjson.decode(ARGV[1])) do notes[note] = math.max(notes[note] or 0, now + length) end
for note, ends in pairs(notes) do
  if ends <= now then notes[note] = nil end
  last = math.max(last, ends)
end
local text = cjson.encode(notes)
if last > now then redis.call('SET', KEYS[1], text, 'PX', last - now) end
return text
