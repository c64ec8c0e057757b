#!lua
-- Raises the counts of quotas that are below their floors: see store.Floor. Each that
-- it raises gets a cell that says when: see algorithm.ResetMark. decide.lua describes cells.
--
-- KEYS     each floor's state
-- ARGV[1]  when the floors were read, the id of the mark's cell, and how many decisions one
--          run of decide.lua can make; then, for each floor, the id of its cell, the end of
--          its window, its least and its total
-- ARGV[2]  in tests only, the time in microseconds
--
-- It returns a byte for each floor, which is a store.FloorOutcome.

local UNCHECKED, WHOLE, RESTORED = '\0', '\1', '\2'
local CELL, QUOTA_CELL = '<I5i6I4I4', '<I5i6I7B'

local micros, grace = tonumber(ARGV[2]), 3600000
if not micros then
  local time = redis.call('TIME')
  micros, grace = time[1] * 1000000 + time[2], 1000
end
local now = math.floor(micros / 1000)
local read_at, mark_id, max_batch, next = struct.unpack('<ddd', ARGV[1])
local BY_RESET, BY_RESTORING = 1, 2 -- what a mark has as its used
local mark = struct.pack(CELL, mark_id, now, BY_RESTORING, micros % 1000 * max_batch)

local states = {} -- by key, of which there can be a floor for each quota
for i, state in ipairs(redis.call('MGET', unpack(KEYS))) do states[KEYS[i]] = state or '' end

local function restore(key, id, ends, least, total)
  if now >= ends then return WHOLE end
  local state, count, reset_at, others, expires = states[key], 0, 0, '', 0
  for from = 1, #state, 19 do
    local cell_id, at, used = struct.unpack(QUOTA_CELL, state, from)
    if cell_id == mark_id then
      if select(3, struct.unpack(CELL, state, from)) == BY_RESET then reset_at = at end
    elseif at > now and cell_id == id then
      count, ends = used, at
    elseif at > now then
      others, expires = others .. state:sub(from, from + 18), math.max(expires, at)
    end
  end
  if count >= least then return WHOLE end
  if reset_at >= read_at then return UNCHECKED end
  states[key] = struct.pack(QUOTA_CELL, id, ends, total, 0) .. others .. mark
  redis.call('SET', key, states[key], 'PX', math.max(expires, ends) - now + grace)
  return RESTORED
end

local outcomes = {}
for i, key in ipairs(KEYS) do
  local id, ends, least, total
  id, ends, least, total, next = struct.unpack('<dddd', ARGV[1], next)
  outcomes[i] = restore(key, id, ends, least, total)
end
return table.concat(outcomes)
