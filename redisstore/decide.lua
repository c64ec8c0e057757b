#!lua
-- The line above has a full server or a replica refuse the script outright.
-- Without it, one that starts with a DEL may go on to write past maxmemory.
--
-- Makes a batch of decisions in one atomic step. For each it judges every item,
-- and then charges those whose groups have passed: see store.Query. It mirrors
-- package internal/engine/algorithm, where the arithmetic is explained, but only
-- as far as that takes. It returns the states that it found, and Go works out
-- the verdicts from those.
--
-- KEYS     each item's state, in order; then, for each sliding-log item in
--          order, a list for each of its rules. Any after those are ignored
-- ARGV[1]  how many items there are, and each distinct shape of decision: its
--          items' costs, groups and rules. decision.go packs it
-- ARGV[2]  a byte for each decision: the number of its shape
-- ARGV[3]  in tests only, the time in microseconds
--
-- A state is a string of cells, one for each kind and period that the key has
-- been charged under. A log's cell holds the time of its newest entry, and its
-- list counts only while that cell lasts. Places in flight are a sorted set.
--
-- A window has a cell for each slot. The newest is where any rule's cell would be, and
-- its part is the sum of the older ones, which follow the cells of all the rules.

local floor, call, pack, unpack_from = math.floor, redis.call, struct.pack, struct.unpack

local micros = tonumber(ARGV[3])
-- Keys outlive their state by this much. A test's clock is not the one that expires them.
local grace = 3600000
if not micros then
  local time = call('TIME')
  micros, grace = time[1] * 1000000 + time[2], 1000
end
local now = floor(micros / 1000)

local input, keys, order = ARGV[1], KEYS, ARGV[2]
local item_count, from = unpack_from('<H', input)

-- Returns a function that can judge any item, and one that charges the items whose
-- state is not all in their cells. Making them costs more than most decisions do,
-- so it waits until one is needed.
local function general()
  local COUNTER, FIXED, LOG, BUCKET, QUOTA, IN_FLIGHT, WINDOW = 1, 2, 3, 4, 5, 6, 7
  local MAX_PERIOD = 31622400000
  local RESET_MARK = 86400001 * 8 + FIXED -- the id of the cell that reset.lua and restore.lua leave
  -- Two cells are within the 44 bytes that Redis keeps in one allocation.
  local CELL = '<I5i6I4I4'          -- id (period * 8 + kind), at, used, part
  local BUCKET_CELL = '<I5i6I4I5I4' -- the same, and rate
  local QUOTA_CELL = '<I5i6I7B'     -- as a CELL, with a wide used and a part of 0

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

  local function expiry(kind, period, at, used, part, rate)
    if kind == COUNTER then return at + 2 * period end
    if kind == QUOTA then return at end
    if kind ~= BUCKET then return at + period end
    local whole, rest = mul_div(used, period, rate)
    return at + whole + floor((rest + part + rate - 1) / rate)
  end

  -- Returns an item's cells in the order of its rules, the cells of other kinds
  -- and periods that still count, and when those expire.
  local function arrange(item, state)
    local by_id, after, own, others, expires = {}, 1, '', '', 0
    for i = 1, item.count do by_id[item[i].id] = false end
    while after <= #state do
      local from, kind = after, state:byte(after) % 8
      local id, at, used, part, rate = unpack_from(kind == BUCKET and BUCKET_CELL or CELL, state, from)
      after = from + (kind == BUCKET and 24 or 19)
      local ends = expiry(kind, (id - kind) / 8, at, used, part, rate)
      if by_id[id] == false then
        by_id[id] = state:sub(from, after - 1)
      elseif ends > now then
        others, expires = others .. state:sub(from, after - 1), math.max(expires, ends)
      end
    end
    for i = 1, item.count do own = own .. (by_id[item[i].id] or pack(item.cell, item[i].id, 0, 0, 0, 1)) end
    return own, others, expires
  end

  -- Judges an item whose state is all in its cells. Returns whether the cost fits,
  -- the state once it is charged, and when that expires, unless that is as before.
  local function judge_cells(item, state, others, expires)
    if state and #state ~= item.full_size then return judge_cells(item, arrange(item, state)) end
    local kind, cost, cell = item.kind, item.cost, item.cell
    local fits, charged, moved = true, others, others or kind == BUCKET
    for i = 1, item.count do
      local r, id, at, used, part, rate = item[i], nil, 0, 0, 0, 0
      if state then
        id, at, used, part, rate = unpack_from(cell, state, r.offset)
        if id ~= r.id then return judge_cells(item, arrange(item, state)) end
      end

      -- Move the state up to now, and see how much counts against it.
      local period, was_at, elapsed, counted = r.period, at, now - at, 0
      local empty = used == 0 and part == 0
      if kind == COUNTER then
        if empty or elapsed >= 2 * period then
          at, used, part = now - now % period, 0, 0
        elseif elapsed >= period then
          at, used, part, elapsed = at + period, 0, used, elapsed - period
        end
        if part > 0 then counted = mul_div(part, elapsed > 0 and period - elapsed or period, period) end
      elseif kind == FIXED then
        if empty or elapsed >= period then at, used = now, 0 end
      elseif kind == QUOTA then
        if empty or elapsed >= 0 then at, used = r.window_end, 0 end
      else
        if empty or elapsed >= MAX_PERIOD then
          at, used, part = now, 0, 0
        elseif elapsed > 0 then
          local whole, rest = mul_div(rate, elapsed, period)
          at, used, part = now, used - whole, part - rest
          if part < 0 then used, part = used - 1, part + period end
          if used < 0 then used, part = 0, 0 end
        end
        if part > 0 then counted = 1 end
      end
      counted = counted + used

      if cost > 0 and counted + cost <= r.capacity then
        used = used + cost
      else
        if cost > 0 then
          fits, used = false, used + cost
        elseif cost < 0 then
          -- A refund goes to the window that was charged. For a quota, charged_at is its end.
          local charged_at, here = r.charged_at, nil
          if kind == COUNTER then
            local start = charged_at - charged_at % period
            here = start == at
            if start == at - period then part = math.max(part + cost, 0) end
          elseif kind == BUCKET then
            here = now - charged_at < period
            if here and used + cost < 0 then part = 0 end
          else
            here = charged_at == at or kind == FIXED and charged_at > at
          end
          if here then used = math.max(used + cost, 0) end
        elseif r.seed and r.seed[1] > counted then
          at, used, part = r.seed[2], r.seed[3], r.seed[4]
        end
        if used >= r.most_used then used, part = r.most_used, kind == BUCKET and 0 or part end
      end

      local packed = pack(cell, r.id, at, used, part, r.count)
      charged = charged and charged .. packed or packed
      if at ~= was_at then moved = true end
      r.at, r.used, r.part = at, used, part
    end
    if moved then
      for i = 1, item.count do
        local r = item[i]
        local ends = expiry(kind, r.period, r.at, r.used, r.part, r.count > 0 and r.count or 1)
        if not expires or ends > expires then expires = ends end
      end
    end
    return fits, charged, expires
  end

  -- Adds an amount to the slot that t is in. A rule's table has each slot's count by its start.
  local function add_to_slot(r, t, amount)
    local start = math.min(t - t % r.slot, r.at)
    if start <= r.at - r.period then return end
    local had = r.slots[start] or 0
    amount = math.min(math.max(amount, -had), r.most_used - r.used)
    r.slots[start], r.used = had + amount, r.used + amount
  end

  -- As judge_cells, for windows.
  local function judge_windows(item, state)
    local by_id, others, expires, from = {}, '', 0, 1
    for i = 1, item.count do
      local r = item[i]
      r.slot = r.period / 8
      by_id[r.id], r.slots, r.counter, r.used, r.at = r, {}, nil, 0, now - now % r.slot
    end
    while from <= #state do
      local kind = state:byte(from) % 8
      local id, at, used, part, rate = unpack_from(kind == BUCKET and BUCKET_CELL or CELL, state, from)
      local r, after = by_id[id], from + (kind == BUCKET and 24 or 19)
      if r then
        if at > r.at then r.at = at end
        add_to_slot(r, at, used)
      else
        local ends = expiry(kind, (id - kind) / 8, at, used, part, rate)
        if ends > now then others, expires = others .. state:sub(from, after - 1), math.max(expires, ends) end
        r = kind == COUNTER and by_id[id - COUNTER + WINDOW]
        if r then r.counter = { at, used, part } end
      end
      from = after
    end

    local fits, cost, newest, older = true, item.cost, '', ''
    for i = 1, item.count do
      local r = item[i]
      if r.used == 0 then
        r.at = now - now % r.slot
        for n = 0, r.counter and 7 or -1 do -- as CarryOver does
          add_to_slot(r, r.counter[1] + n * r.slot - r.period, floor((r.counter[3] + 7 - n) / 8))
          add_to_slot(r, r.counter[1] + n * r.slot, floor((r.counter[2] + 7 - n) / 8))
        end
      end
      if cost > 0 then
        if r.used + cost > r.capacity then fits = false end
        add_to_slot(r, r.at, cost)
      elseif cost < 0 then
        add_to_slot(r, r.charged_at, cost)
      elseif r.seed and r.seed[1] > r.used then
        r.slots, r.used = {}, 0
        for n = 2, #r.seed, 2 do add_to_slot(r, r.seed[n], r.seed[n + 1]) end
      end
      local latest = r.slots[r.at] or 0
      newest, expires = newest .. pack(CELL, r.id, r.at, latest, r.used - latest), math.max(expires, r.at + r.period)
      for start, count in pairs(r.slots) do
        if start < r.at and count > 0 then older = older .. pack(CELL, r.id, start, count, 0) end
      end
    end
    return fits, newest .. older .. others, expires
  end

  local ENTRY = '<i6I7I4' -- at, running total, own cost
  local WRAP = 2 ^ 52     -- a running total's modulus, which keeps it exact

  -- Returns the index of a log's first entry that is not early, and that entry.
  -- The newest is not. It looks from the front, in steps that double.
  local function search(list, early)
    local function entry(i)
      local at, total, cost = unpack_from(ENTRY, call('LINDEX', list, i))
      return early(at, total), at, total, cost
    end
    local is_early, at, total, cost = entry(0)
    if not is_early then return 0, at, total, cost end
    local low, high, last = 1, 1, call('LLEN', list) - 1
    while high < last and entry(high) do low, high = high + 1, math.min(2 * high + 1, last) end
    while low < high do
      local middle = floor((low + high) / 2)
      if entry(middle) then low = middle + 1 else high = middle end
    end
    is_early, at, total, cost = entry(low)
    return low, at, total, cost
  end

  -- In place of a state, a log returns a summary. That has, for each rule, the
  -- time of three entries and the total up to each: the oldest, the one whose
  -- expiry lets the cost fit, and the newest.
  local function judge_log(item, state)
    local fits, summary, own = true, '', nil
    own, item.others, item.others_expire = arrange(item, state or '')
    for i = 1, item.count do
      local r = item[i]
      local _, at, used = unpack_from(CELL, own, r.offset)
      -- Redis may have evicted a log's list and kept its cell.
      local newest = used > 0 and now - at < r.period and call('LINDEX', r.list, '-1')
      if newest then r.at, r.total, r.newest_cost = unpack_from(ENTRY, newest) end
      local oldest_at, oldest_cost, fits_at, fits_total = 0, 0, 0, 0
      if newest and now - r.at < r.period then
        local total
        r.expired, oldest_at, total, oldest_cost = search(r.list, function(t) return t <= now - r.period end)
        local before, allowed = total - oldest_cost, r.capacity - item.wanted
        r.counted = (r.total - before) % WRAP
        if r.counted > allowed and allowed >= 0 then
          _, fits_at, total = search(r.list, function(_, through) return (r.total - through) % WRAP > allowed end)
          fits_total = (total - before) % WRAP
        end
      else
        r.at, r.total, r.counted = now, 0, 0
      end
      if item.cost > 0 and r.counted + item.cost > r.capacity then fits = false end
      summary = summary .. pack('<dddddd', oldest_at, oldest_cost, fits_at, fits_total, r.at, r.counted)
    end
    return fits, summary
  end

  local function append(r, at, cost)
    if r.counted == 0 then
      call('DEL', r.list)
    elseif r.expired > 0 then
      call('LTRIM', r.list, r.expired, '-1')
    end
    r.total = (r.total + cost) % WRAP
    if r.counted > 0 and r.at == at then
      call('LSET', r.list, '-1', pack(ENTRY, at, r.total, r.newest_cost + cost))
      r.newest_cost = r.newest_cost + cost
    else
      call('RPUSH', r.list, pack(ENTRY, at, r.total, cost))
      call('PEXPIRE', r.list, math.max(at + r.period - now, 0) + grace)
      r.newest_cost = cost
    end
    r.at, r.counted, r.expired = at, r.counted + cost, 0
  end

  -- Takes an amount from the entry that has the charge, and from the running totals after it.
  local function refund(r, amount)
    if r.counted == 0 or now - r.charged_at >= r.period or r.charged_at > r.at then return end
    local first, _, _, held = search(r.list, function(at) return at < r.charged_at end)
    amount = math.min(amount, held)
    local later = call('LRANGE', r.list, first, '-1')
    for i = 1, #later do
      local at, total, cost = unpack_from(ENTRY, later[i])
      later[i] = pack(ENTRY, at, (total - amount) % WRAP, i == 1 and cost - amount or cost)
    end
    call('RPOP', r.list, #later)
    for from = amount == held and 2 or 1, #later, 1000 do
      call('RPUSH', r.list, unpack(later, from, math.min(from + 999, #later)))
    end
    r.counted = r.counted - amount
    if r.counted > 0 then
      r.at = unpack_from(ENTRY, call('LINDEX', r.list, '-1'))
      call('PEXPIRE', r.list, r.at + r.period - now + grace)
    end
  end

  local function charge_log(item)
    local charged, expires = item.others, item.others_expire
    for i = 1, item.count do
      local r = item[i]
      local cost = math.min(item.cost, r.most_used - r.counted)
      if cost > 0 then
        append(r, math.max(r.at, now), cost)
      elseif item.cost < 0 then
        refund(r, -item.cost)
      elseif r.seed and r.seed[1] > r.counted then
        r.counted = 0
        for j = 2, #r.seed, 2 do append(r, r.seed[j], r.seed[j + 1]) end
      end
      charged, expires = charged .. pack(CELL, r.id, r.at, math.min(r.counted, 1), 0), math.max(expires, r.at + r.period)
    end
    return charged, expires
  end

  -- The summary of places is how many others are held, and 1 if the item's own is.
  local function judge_places(item, key)
    call('ZREMRANGEBYSCORE', key, '-inf', now)
    local held = call('ZCARD', key)
    local own = held > 0 and call('ZSCORE', key, item.place) and 1 or 0
    return item.cost < 0 and own == 1 or item.cost == 0 or item.cost > 0 and held < item[1].capacity, pack('<dd', held - own, own)
  end

  local function move_place(item, key)
    if item.cost < 0 then
      call('ZREM', key, item.place)
    else
      call('ZADD', key, now + item.lease, item.place)
      call('PEXPIRE', key, math.max(item.lease, 600000) + grace) -- no other lease is longer
    end
  end

  -- Reads the rest of an item. Its table then lists its rules, and both also hold
  -- what is worked out for the decision in hand.
  local function read_rules(item)
    local kind, count, closed, seeded, dated, next = unpack_from('BBBBB', input, item.rules_at)
    local size = kind == BUCKET and 24 or 19
    item.kind, item.count, item.closed, item.full_size = kind, count, closed == 1, count * size
    item.cell = kind == BUCKET and BUCKET_CELL or kind == QUOTA and QUOTA_CELL or CELL
    if dated == 1 then item.charged_at, item.charged_seq, next = unpack_from('<dd', input, next) end
    if kind == LOG then item.wanted, next = unpack_from('<d', input, next) end
    if kind == IN_FLIGHT then item.place, item.lease, next = unpack_from('<c8d', input, next) end
    for i = 1, count do
      local r = { offset = (i - 1) * size + 1, id = 0, count = 0, capacity = 0, period = 0, most_used = 0, at = 0, used = 0, part = 0 }
      r.count, r.capacity, r.period, r.most_used, next = unpack_from('<dddd', input, next)
      r.id = r.period * 8 + kind
      if item.cost < 0 then r.charged_at, next = unpack_from('<d', input, next) end
      if kind == QUOTA then
        -- Go knows the calendar, and gives the ends of three windows around its idea of now.
        local first, second, third
        first, second, third, next = unpack_from('<ddd', input, next)
        if third > 0 and now >= third then error('the clock of Redis has jumped ahead') end
        r.window_end = third == 0 and now - now % r.period + r.period or now < first and first or now < second and second or third
      end
      if seeded == 1 then
        local numbers
        r.seed, numbers, next = {}, unpack_from('B', input, next)
        for n = 1, numbers do r.seed[n], next = unpack_from('<d', input, next) end
      end
      item[i] = r
    end
  end

  -- Returns whether a state was set from outside after the charge that an item refunds, or makes late.
  local function reset_since_charge(item, state)
    local from = 1
    while from <= #state do
      local id, at, _, seq = unpack_from(CELL, state, from)
      if id == RESET_MARK then return at > item.charged_at or at == item.charged_at and seq > item.charged_seq end
      from = from + (id % 8 == BUCKET and 24 or 19)
    end
  end

  local last_list = item_count

  -- Returns whether an item's cost fits, what to tell Go, and then what judge_cells does.
  local function judge(item, key, state)
    if not item.kind then read_rules(item) end
    if item.kind == LOG then
      for i = 1, item.count do item[i].list = keys[last_list + i] end
      last_list = last_list + item.count
    end
    if item.charged_at and state and reset_since_charge(item, state) then return true, 'void', state end
    local fits, charged, expires
    if item.kind == IN_FLIGHT then
      fits, state = judge_places(item, key)
    elseif item.kind == LOG then
      fits, state = judge_log(item, state)
    elseif item.kind == WINDOW then
      fits, charged, expires = judge_windows(item, state or '')
    else
      fits, charged, expires = judge_cells(item, state)
    end
    return fits and not item.closed, state, charged, expires
  end

  return judge, function(item, key)
    if item.kind == LOG then return charge_log(item) end
    move_place(item, key)
  end
end

-- Most items add to one or two windows that are open and have room to spare, even
-- with all of the previous window. That changes nothing but what is used, and
-- takes none of the arithmetic above. An item that could be such has a layout.
local LAYOUTS = { '<I5i6I4I4', '<I5i6I4I4I5i6I4I4', '<I5i6I7B', '<I5i6I7BI5i6I7B' }

local shapes = {}
while from <= #input do
  local shape, charging, length = {}, nil, nil
  charging, length, from = unpack_from('BB', input, from)
  for j = 1, length do
    local writes, layout, size, group, needs, cost, id1, span1, room1, id2, span2, room2, rest, rules_at = unpack_from('<BBBI4I4dddddddH', input, from)
    shape[j], from = {
      writes = charging + writes == 2, group = group, needs = needs, cost = cost, rules_at = rules_at, layout = LAYOUTS[layout], size = size,
      id1 = id1, since1 = now - span1, room1 = room1, id2 = id2, since2 = now - span2, room2 = room2, charged = false, expires = false,
    }, rules_at + rest
  end
  shapes[#shapes + 1] = shape
end

local found = call('MGET', unpack(keys, 1, item_count))
local changed, expiring = {}, {} -- by key
local done, byte, judge, charge = 0, string.byte, nil, nil

for decision = 1, #order do
  local shape, failed = shapes[byte(order, decision)], 0
  local length = #shape
  for j = 1, length do
    local item, key = shape[j], keys[done + j]
    local state, charged, expires = changed[key] or found[done + j], nil, nil
    if state and item.layout and #state >= item.size then
      local layout = item.layout
      local id1, at1, used1, part1, id2, at2, used2, part2 = unpack_from(layout, state)
      if id1 == item.id1 and at1 > item.since1 and used1 > 0 and used1 + part1 <= item.room1 then
        if not at2 then
          charged = pack(layout, id1, at1, used1 + item.cost, part1)
        elseif id2 == item.id2 and at2 > item.since2 and used2 > 0 and used2 + part2 <= item.room2 then
          charged = pack(layout, id1, at1, used1 + item.cost, part1, id2, at2, used2 + item.cost, part2)
        end
        if charged and #state > item.size then charged = charged .. state:sub(item.size + 1) end
      end
    end
    if not charged then
      if not judge then judge, charge = general() end
      local fits
      fits, state, charged, expires = judge(item, key, state)
      if not fits then failed = bit.bor(failed, item.group) end
    end
    found[done + j], item.charged, item.expires = state, charged, expires
  end
  for j = 1, length do
    local item = shape[j]
    if item.writes and (failed == 0 or bit.band(failed, item.needs) == 0) then
      local key, charged, expires = keys[done + j], item.charged, item.expires
      if not charged then charged, expires = charge(item, key) end
      changed[key] = charged
      if expires then expiring[key] = expires end
    end
  end
  done = done + length
end

-- A key that many decisions share is written once.
for key, state in pairs(changed) do
  local expires = expiring[key]
  if expires then
    call('SET', key, state, 'PX', (expires > now and expires - now or 0) + grace)
  else
    call('SET', key, state, 'KEEPTTL') -- much the quicker of the two
  end
end
found[done + 1] = pack('<d', micros)
return found
