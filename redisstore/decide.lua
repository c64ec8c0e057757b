#!lua
-- The line above has a full server or a replica refuse the script outright.
-- Without it, one that starts with a DEL may go on to write past maxmemory.
--
-- Decides a batch of budgets in one atomic step. It mirrors package
-- internal/engine/algorithm, where the arithmetic is explained.
--
-- KEYS     each item's state, in order; then, for each sliding-log item in
--          order, a list for each of its rules
-- ARGV[1]  how many items; then each run of items that are alike: its length,
--          cost, whether to charge, kind and number of rules, and each rule's
--          count, capacity and period. wire.go packs it
-- ARGV[2]  in tests only, the time in microseconds
--
-- It returns each item's (remaining * 8 + rule) * 8 + result, then each item's
-- reset, then the time in microseconds.
--
-- A state is a string of cells, one for each kind and period that the principal
-- has been charged under. A log's cell holds the time of its newest entry, and
-- its list counts only while that cell lasts.

local floor, call, pack, unpack_from = math.floor, redis.call, struct.pack, struct.unpack

local COUNTER, FIXED, LOG, BUCKET = 1, 2, 3, 4
local PASS, WAIT, CLOSED, TOO_MUCH = 1, 2, 3, 4
local MAX_PERIOD = 31622400000
-- Two cells are within the 44 bytes that Redis keeps in one allocation.
local CELL, CELL_SIZE = '<I5i6I4I4', 19    -- id (period * 8 + kind), at, used, part
local BUCKET_CELL = '<I5i6I4I5I4'          -- the same, and rate
local ENTRY = '<i6I7I4'                    -- at, running total, own cost
local WRAP = 2 ^ 52                        -- a running total's modulus, which keeps it exact
local RULE, RULE_SIZE = '<I4I4I8', 16      -- count, capacity, period

local input = ARGV[1]
local written = {} -- states that this batch has changed, by key

local micros = tonumber(ARGV[2])
-- Keys outlive their state by this much. A test's clock is not the one that expires them.
local grace = 3600000
if not micros then
  local time = call('TIME')
  micros, grace = time[1] * 1000000 + time[2], 1000
end
local now = floor(micros / 1000)

-- The quotient and remainder of a*b/c, for a below 2^31 and b and c below 2^35.
-- Doubles are exact below 2^53, so a larger product is taken in two halves.
local function mul_div(a, b, c)
  local product = a * b
  if product < 2 ^ 52 then
    local rest = product % c
    return (product - rest) / c, rest
  end
  local low = a % 32768
  local upper = (a - low) / 32768 * b
  local lower = upper % c * 32768 + low * b
  return floor(upper / c) * 32768 + floor(lower / c), lower % c
end

-- Returns the functions that can make any decision. Making them costs more than
-- a lone decision does, so it waits until one is needed.
local function general()
  local function refill_time(tokens, part, rate, period)
    local whole, rest = mul_div(tokens, period, rate)
    return whole + floor((rest + part + rate - 1) / rate)
  end

  local function expiry(kind, period, at, used, part, rate)
    if kind == COUNTER then return at + 2 * period end
    if kind == BUCKET then return at + refill_time(used, part, rate, period) end
    return at + period
  end

  -- Returns the index, time and running total of a log's first entry that is not
  -- early. The newest is not. It looks from the front, in steps that double.
  local function search(list, early)
    local function entry(i)
      local at, total, cost = unpack_from(ENTRY, call('LINDEX', list, i))
      return early(at, total), at, total - cost
    end
    local is_early, at, before = entry(0)
    if not is_early then return 0, at, before end
    local low, high, last = 1, 1, call('LLEN', list) - 1
    while high < last and entry(high) do low, high = high + 1, math.min(2 * high + 1, last) end
    while low < high do
      local middle = floor((low + high) / 2)
      if entry(middle) then low = middle + 1 else high = middle end
    end
    is_early, at, before = entry(low)
    return low, at, before
  end

  -- Moves a rule's state up to now, and returns how much counts against it.
  local function advance(kind, r)
    local period, used, part = r.period, r.used, r.part
    local elapsed = now - r.at
    if kind == COUNTER then
      if used == 0 or elapsed >= 2 * period then
        r.at, r.used, r.part = now - now % period, 0, 0
        return 0
      elseif elapsed >= period then
        used, part, elapsed = 0, used, elapsed - period
        r.at, r.used, r.part = r.at + period, 0, part
      end
      if part == 0 then return used end
      return mul_div(part, elapsed > 0 and period - elapsed or period, period) + used
    end

    if kind == BUCKET then
      if used == 0 or elapsed >= MAX_PERIOD then
        r.at, used, part = now, 0, 0
      elseif elapsed > 0 then
        local whole, rest = mul_div(r.rate, elapsed, period)
        r.at, used, part = now, used - whole, part - rest
        if part < 0 then used, part = used - 1, part + period end
        if used < 0 then used, part = 0, 0 end
      end
      r.used, r.part = used, part
      return part > 0 and used + 1 or used
    end

    -- Redis may have evicted a log's list and kept its cell.
    local live = used > 0 and elapsed < period
    local newest = live and kind == LOG and call('LINDEX', r.list, '-1')
    if not live or kind == LOG and not newest then
      r.at, r.used, r.total = now, 0, 0
      return 0
    end
    if kind == FIXED then return used end
    local before
    r.at, r.total, r.newest_cost = unpack_from(ENTRY, newest)
    if now - r.at >= period then
      r.at, r.used, r.total = now, 0, 0
      return 0
    end
    r.expired, r.oldest, before = search(r.list, function(at) return at <= now - period end)
    return (r.total - before) % WRAP
  end

  local function charge_log(r, cost)
    local at = math.max(r.at, now)
    if r.used == 0 then
      call('DEL', r.list)
      r.oldest = now
    elseif r.expired > 0 then
      call('LTRIM', r.list, r.expired, '-1')
    end
    r.total = (r.total + cost) % WRAP
    if r.used > 0 and r.at == at then
      call('LSET', r.list, '-1', pack(ENTRY, at, r.total, r.newest_cost + cost))
    else
      call('RPUSH', r.list, pack(ENTRY, at, r.total, cost))
      call('PEXPIRE', r.list, at + r.period - now + grace)
    end
    r.at, r.used = at, 1
  end

  -- The first instant at which a cost fits that does not fit now.
  local function fits_at(kind, r, cost)
    local period, allowed = r.period, r.capacity - cost
    if kind == COUNTER then
      local finish, previous, room = r.at + period, r.part, allowed - r.used
      if room < 0 then finish, previous, room = finish + period, r.used, allowed end
      local left, rest = mul_div(room + 1, period, previous)
      return finish - (rest == 0 and left - 1 or left)
    elseif kind == BUCKET then
      return r.at + refill_time(r.used - allowed, r.part, r.rate, period)
    elseif kind == LOG then
      local _, at = search(r.list, function(_, total) return (r.total - total) % WRAP > allowed end)
      return at + period
    end
    return r.at + period
  end

  -- When the window turns, the oldest entry expires or the bucket is full.
  local function turns_at(kind, r)
    if kind == COUNTER then return r.at + r.period end
    if r.used == 0 and r.part == 0 then return now end
    if kind == BUCKET then return r.at + refill_time(r.used, r.part, r.rate, r.period) end
    return (kind == LOG and r.oldest or r.at) + r.period
  end

  -- Gives each rule its cell of a state. Returns the cells of other kinds and
  -- periods that still count, when those expire, and when the whole state does.
  local function load(kind, rules, state)
    local count, others, others_expire, expires = #rules, '', 0, 0
    for i = 1, count do
      local r = rules[i]
      r.at, r.used, r.part = 0, 0, 0
    end
    if not state then return others, others_expire, expires end
    local after = 1
    while after <= #state do
      local from, its_kind = after, state:byte(after) % 8
      local id, at, used, part, rate
      if its_kind == BUCKET then
        id, at, used, part, rate, after = unpack_from(BUCKET_CELL, state, from)
      else
        id, at, used, part, after = unpack_from(CELL, state, from)
      end
      local period = (id - its_kind) / 8
      local ends = expiry(its_kind, period, at, used, part, rate)
      if ends > expires then expires = ends end
      local r = its_kind == kind and rules.by_period[period]
      if r then
        r.at, r.used, r.part, r.rate = at, used, part, rate
      elseif ends > now then
        others = others .. state:sub(from, after - 1)
        if ends > others_expire then others_expire = ends end
      end
    end
    return others, others_expire, expires
  end

  local function decide(rules, key, state, cost, charging)
    local kind, count = rules.kind, #rules
    local cells, expires, expired_before = load(kind, rules, state)
    local least = math.huge
    for i = 1, count do
      local r = rules[i]
      local left = r.capacity - advance(kind, r)
      if left < 0 then left = 0 end
      r.left = left
      if left < least then least = left end
    end

    local result, need, spent = PASS, 1, 0
    if cost > least then
      result = WAIT
      for i = 1, count do
        if rules[i].capacity == 0 then return (i - 1) * 8 + CLOSED, rules[i].period end
        if cost > rules[i].capacity then result = TOO_MUCH end
      end
      if result == WAIT then need = cost end
    elseif charging then
      spent = cost
      for i = 1, count do
        local r = rules[i]
        if kind == LOG then charge_log(r, cost) else r.used = r.used + cost end
        local period, at, used, part, rate = r.period, r.at, r.used, r.part, r.count
        r.rate = rate
        cells = cells .. pack(kind == BUCKET and BUCKET_CELL or CELL, period * 8 + kind, at, used, part, rate)
        local ends = expiry(kind, period, at, used, part, rate)
        if ends > expires then expires = ends end
      end
      written[key] = cells
      if expires == expired_before then
        call('SET', key, cells, 'KEEPTTL') -- much the quicker of the two
      else
        call('SET', key, cells, 'PX', expires - now + grace)
      end
    end

    local rule, longest = 1, -1
    for i = 1, count do
      local r, reset = rules[i], -2
      if r.left - spent < need then
        reset = fits_at(kind, r, need) - now
      elseif r.left == least then
        reset = turns_at(kind, r) - now
      end
      if reset >= longest then rule, longest = i, reset end
    end
    return ((least - spent) * 8 + rule - 1) * 8 + result, longest
  end

  local function read_rules(kind, count, from)
    local rules = { kind = kind, by_period = {} }
    for i = 1, count do
      -- A rule's table also holds the state of the item in hand.
      local r = { count = 0, capacity = 0, period = 0, at = 0, used = 0, part = 0, rate = 0, left = 0 }
      r.count, r.capacity, r.period, from = unpack_from(RULE, input, from)
      rules[i], rules.by_period[r.period] = r, r
    end
    return rules
  end

  return decide, read_rules
end

local items, from = unpack_from('B', input)
local states = call('MGET', unpack(KEYS, 1, items))
local keys, done, last_key = KEYS, 0, items
local decide, read_rules

while done < items do
  local length, cost, charging, kind, count, first_rule = unpack_from('<BI4BBB', input, from)
  from = first_rule + count * RULE_SIZE

  -- Most decisions add to one or two windows that are open and have room to
  -- spare. That changes nothing but what is used, and is done here without
  -- tables or calls, at half the cost.
  local size, layout, count1, period1, count2, period2, id1, id2, rules, _
  if charging == 1 and kind <= FIXED and count <= 2 then
    size, layout = count * CELL_SIZE, count == 1 and CELL or '<I5i6I4I4I5i6I4I4'
    count1, _, period1 = unpack_from(RULE, input, first_rule)
    count2, _, period2 = unpack_from(RULE, input, from - RULE_SIZE)
    id1, id2 = period1 * 8 + kind, period2 * 8 + kind
  end

  for i = done + 1, done + length do
    local key = keys[i]
    local state, verdict, reset = written[key] or states[i], nil, nil
    if state and #state == size then
      local has1, at1, used1, part1, has2, at2, used2, part2 = unpack_from(layout, state)
      if count == 1 then has2, at2, used2, part2 = has1, at1, used1, part1 end
      local reset1, reset2 = at1 + period1 - now, at2 + period2 - now
      if has1 == id1 and has2 == id2 and at1 <= now and at2 <= now and reset1 > 0 and reset2 > 0 then
        used1, used2 = used1 + cost, used2 + cost
        local left1, left2 = count1 - used1, count2 - used2
        if part1 > 0 then left1 = left1 - mul_div(part1, reset1, period1) end
        if part2 > 0 then left2 = left2 - mul_div(part2, reset2, period2) end
        if left1 > 0 and left2 > 0 then
          state = pack(layout, id1, at1, used1, part1, id2, at2, used2, part2)
          written[key] = state
          call('SET', key, state, 'KEEPTTL')
          if left2 < left1 or left2 == left1 and reset2 >= reset1 then
            verdict, reset = (left2 * 8 + count - 1) * 8 + PASS, reset2
          else
            verdict, reset = left1 * 64 + PASS, reset1
          end
        end
      end
    end

    if not verdict then
      if not decide then decide, read_rules = general() end
      rules = rules or read_rules(kind, count, first_rule)
      if kind == LOG then
        for j = 1, count do rules[j].list = keys[last_key + j] end
        last_key = last_key + count
      end
      verdict, reset = decide(rules, key, state, cost, charging == 1)
    end
    states[i], states[items + i] = verdict, reset -- the states become the reply
  end
  done = done + length
end
states[2 * items + 1] = micros
return states
