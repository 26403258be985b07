-- How long each thing is kept, and how much room it takes. This is the first half of the script
-- whose second half is jobs.lua.
--
-- Keys, all below `gradclinic:`
--   files:NAME     the files of a job, shared by all its client's jobs that have the same
--   users:NAME     those jobs, by the time at which they expire
--   held:CLIENT    a client's jobs and files, by the time at which they expire
--   sizes:CLIENT   the bytes of each of those, and their `total`
--   erasures       keys by the time from which their text should leave the disk (see upkeep.py)
--   erasing        set from the start of an erasure until it has succeeded

-- The rest is for the reports of accepted jobs, and for the bot to hear of deleted posts.
local SHARE_FOR_NEW_JOBS = 0.9

local call = redis.call
local function key(...) return 'gradclinic:' .. table.concat({...}, ':') end

-- Redis's clock is the only one, so nodes need not agree on the time.
local clock = call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function highest_score(name) return call('ZREVRANGE', name, 0, 0, 'WITHSCORES')[2] end

local function size_of(name) return call('MEMORY', 'USAGE', name, 'SAMPLES', 0) or 0 end

-- The bytes in use, and those at which new jobs are refused: 0 if Redis has no `maxmemory`.
local function room()
  local info = call('INFO', 'memory')
  local function figure(name) return tonumber(info:match('\n' .. name .. ':(%d+)') or 0) end
  local used_bytes = figure('used_memory') - figure('mem_not_counted_for_evict')
  return used_bytes, math.floor(figure('maxmemory') * SHARE_FOR_NEW_JOBS)
end

-- Here and below, `until_ms` is 'inf' for as long as a job has not ended, and 0 to delete.
local function expire_at(name, until_ms)
  if until_ms == 'inf' then call('PERSIST', name) else call('PEXPIREAT', name, until_ms) end
end

local function keep_text(name, until_ms)
  expire_at(name, until_ms)
  call('ZADD', key('erasures'), until_ms, name)
end

-- The bytes that a client holds. This writes only if something has expired, and then by removing.
local function held_bytes(client)
  local held, sizes = key('held', client), key('sizes', client)
  for _, name in ipairs(call('ZRANGEBYSCORE', held, '-inf', now_ms)) do
    call('ZREM', held, name)
    call('HINCRBY', sizes, 'total', 0 - (call('HGET', sizes, name) or 0))
    call('HDEL', sizes, name)
  end
  return tonumber(call('HGET', sizes, 'total') or 0)
end

local function charge(client, name, bytes, until_ms)
  local held, sizes = key('held', client), key('sizes', client)
  call('HINCRBY', sizes, 'total', bytes - (call('HGET', sizes, name) or 0))
  call('HSET', sizes, name, bytes)
  call('ZADD', held, until_ms, name)
  held_bytes(client)
  local last_ms = highest_score(held) or 0
  expire_at(held, last_ms)
  expire_at(sizes, last_ms)
end

-- Sets the time at which all of a job leaves the store. Files leave with their last job.
local function keep(job, until_ms)
  local record, events = key('job', job.id), key('events', job.id)
  keep_text(record, until_ms)
  keep_text(events, until_ms)
  charge(job.client, job.id, size_of(record) + size_of(events), until_ms)
  if job.files then
    local files, users = key('files', job.files), key('users', job.files)
    call('ZADD', users, until_ms, job.id)
    call('ZREMRANGEBYSCORE', users, '-inf', now_ms)
    local last_ms = highest_score(users) or 0
    keep_text(files, last_ms)
    expire_at(users, last_ms)
    charge(job.client, job.files, size_of(files), last_ms)
  end
end

-- Why a client may not add so many bytes, if it may not.
local function lack_of_room(terms, bytes)
  local used_bytes, limit_bytes = room()
  if limit_bytes > 0 and used_bytes >= limit_bytes then return 'store-full' end
  if not terms.store_share then return nil end
  local quota_bytes = terms.quota_bytes
    or terms.store_share * (limit_bytes > 0 and limit_bytes or terms.store_bytes)
  if bytes > quota_bytes then return 'too-large' end
  if held_bytes(terms.client) + bytes > quota_bytes then return 'quota-full' end
end

local operations = {}

function operations.room() return {room()} end

-- Returns the mark that `end_erasure` takes.
function operations.begin_erasure()
  -- Redis drops an expired key when it gets round to it, or when someone asks for it.
  for _, name in ipairs(call('ZRANGEBYSCORE', key('erasures'), '-inf', now_ms - 1)) do
    call('EXISTS', name)
  end
  call('ZREMRANGEBYSCORE', key('erasures'), '-inf', now_ms - 1)
  local mark = clock[1] .. '.' .. clock[2]
  call('SET', key('erasing'), mark)
  return mark
end

function operations.end_erasure(mark)
  if call('GET', key('erasing')) == mark then call('DEL', key('erasing')) end
end

