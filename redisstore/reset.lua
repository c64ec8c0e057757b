#!lua
-- Forgets what a key has spent in a budget that has refunds, and leaves in its place a cell
-- that says when: see algorithm.ResetMark.
--
-- KEYS[1]  the state
-- ARGV[1]  the cell's id
-- ARGV[2]  how many decisions one run of decide.lua can make
-- ARGV[3]  in tests only, the time in microseconds

local micros = tonumber(ARGV[3])
if not micros then
  local time = redis.call('TIME')
  micros = time[1] * 1000000 + time[2]
end
local mark = struct.pack('<I5i6I4I4', ARGV[1], math.floor(micros / 1000), 1, micros % 1000 * ARGV[2])
redis.call('SET', KEYS[1], mark, 'XX', 'KEEPTTL')
return 1
