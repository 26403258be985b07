-- Every change to a job, each one atomic. ARGV[1] names the operation.
--
--   queued --claim--> running --finish--> done, failed or cancelled (written once)
--      ^-----retry-------'
--
-- Keys, all below `gradclinic:`, besides those of keeping.lua
--   job:ID, events:ID   the record (a hash, see record.py) and its events (a list of JSON)
--   queue:DEVICE        waiting jobs by turn
--   tickets:DEVICE      Celery's queue. A ticket says "run the next job" and names none, so a
--                       spare one is harmless and the sweeper can replace a lost one.
--   leases              running jobs by the time at which their lease ends
--   client:CLIENT       a client's unfinished jobs by turn
--   slots, slot:NAME    worker processes by the time at which they count as dead; what each offers
--   card:NAME           the worker that has a GPU
--   no-gpu-since        since when jobs have waited for a GPU with no GPU node live
--
-- A Redis at `maxmemory` judges a script by its first write, and refuses every MULTI. So reads are
-- here too, and a change starts by removing, which lets accepted jobs still run to their end.

local DEVICES = {'cpu', 'cuda'}
local DURATION_BUCKETS_S = {0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}
local MAX_PROGRESS_EVENTS = 200
local IDEMPOTENCY_S = 24 * 3600
-- Room comes back only as jobs expire or are deleted.
local WAIT_FOR_ROOM_S = 600

local function load(id)
  local names = {
    'state', 'client', 'device', 'turn', 'attempts', 'created_ms', 'retention_ms', 'files'
  }
  local values = call('HMGET', key('job', id), unpack(names))
  if not values[1] then return nil end
  local job = {id = id}
  for i, name in ipairs(names) do job[name] = values[i] end
  return job
end

local function is_open(job) return job and (job.state == 'queued' or job.state == 'running') end

local function count(name, amount) call('HINCRBY', key('counters'), name, amount or 1) end

local function announce(id, state) call('PUBLISH', key('changes'), id .. ' ' .. state) end

local function set_state(id, state, problem)
  call('HSET', key('job', id), 'state', state)
  local event = {type = 'state', state = state, error = problem or cjson.null}
  call('RPUSH', key('events', id), cjson.encode(event))
  announce(id, state)
end

-- A message in Celery's protocol 2. Sending it from here stores a job and its ticket in one write.
local function send_ticket(device)
  local id = 'ticket-' .. call('INCR', key('last-ticket'))
  local queue = key('tickets', device)
  call('LPUSH', queue, cjson.encode({
    body = '[["' .. device .. '"], {}, {}]',
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    headers = {task = 'gradclinic.run_next', id = id},
    properties = {delivery_tag = id, delivery_info = {exchange = '', routing_key = queue}},
  }))
end

local function enqueue(job)
  call('ZADD', key('queue', job.device), job.turn, job.id)
  set_state(job.id, 'queued')
  send_ticket(job.device)
end

local function unlist(job)
  call('ZREM', key('leases'), job.id)
  call('ZREM', key('queue', job.device), job.id)
  call('ZREM', key('client', job.client), job.id)
end

local function close(job, state, problem)
  unlist(job)
  call('HDEL', key('job', job.id), 'code', 'options')
  if problem then call('HSET', key('job', job.id), 'error', problem) end
  set_state(job.id, state, problem)
  keep(job, now_ms + job.retention_ms)
  count('ended:' .. state)
end

local function retry(job, max_attempts, reason)
  if tonumber(job.attempts) >= tonumber(max_attempts) then
    close(job, 'failed', 'Gave up after attempt ' .. job.attempts .. ': ' .. reason)
    return 'failed'
  end
  call('ZREM', key('leases'), job.id)
  enqueue(job)
  count('retries')
  return 'queued'
end

local function is_held(job, attempt) return is_open(job) and job.attempts == attempt end

local function live_slots()
  local nodes = {}
  for _, slot in ipairs(call('ZRANGEBYSCORE', key('slots'), now_ms, '+inf')) do
    nodes[#nodes + 1] = call('GET', key('slot', slot)) or nil
  end
  return nodes
end

local function is_gpu_live()
  for _, node in ipairs(live_slots()) do
    if cjson.decode(node).device == 'cuda' then return true end
  end
  return false
end

-- Clients take turns: a job goes behind its own client's jobs, not behind everyone's.
local function next_turn(client, device)
  local turn = tonumber(call('GET', key('turn', device)) or 0)
  for rank = 0, call('ZCARD', key('client', client)) - 1 do
    local id, own_turn = unpack(call('ZREVRANGE', key('client', client), rank, rank, 'WITHSCORES'))
    if call('HGET', key('job', id), 'device') == device then return math.max(turn, own_turn) + 1 end
  end
  return turn + 1
end

-- With the last GPU node gone, a job that may be emulated moves, and any other fails in the end.
local function rescue_from_gpu_queue(emulate_after_ms, fail_after_ms)
  local since = key('no-gpu-since')
  if call('ZCARD', key('queue', 'cuda')) == 0 or is_gpu_live() then return call('DEL', since) end
  call('SET', since, now_ms, 'NX')
  local waited_ms = now_ms - call('GET', since)
  for _, id in ipairs(call('ZRANGE', key('queue', 'cuda'), 0, -1)) do
    local job, may_emulate = load(id), call('HEXISTS', key('job', id), 'may_emulate') == 1
    if job and may_emulate and waited_ms >= tonumber(emulate_after_ms) then
      unlist(job)
      job.device, job.turn = 'cpu', next_turn(job.client, 'cpu')
      call('HSET', key('job', id), 'device', job.device, 'turn', job.turn)
      call('ZADD', key('client', job.client), job.turn, id)
      enqueue(job)
    elseif job and not may_emulate and waited_ms >= tonumber(fail_after_ms) then
      close(job, 'failed', 'The last GPU node left before the job had run. Use device=auto.')
    end
  end
end

-- Returns the verdict, the job's id, and the seconds after which a refused client may try again.
function operations.create(id, terms_json, code, options, submission, files)
  local terms = cjson.decode(terms_json)
  if load(id) then return {'created', id, 0} end -- The answer to an earlier call was lost.

  local idempotency = terms.idempotency_key and key('idempotency', terms.idempotency_key)
  local earlier = idempotency and call('GET', idempotency)
  local fingerprint = earlier and call('HGET', key('job', earlier), 'fingerprint')
  if fingerprint then
    return {fingerprint == terms.fingerprint and 'repeated' or 'key-reused', earlier, 0}
  end

  if terms.device == 'cuda' and not is_gpu_live() then
    if not terms.may_emulate then return {'no-gpu', id, 0} end
    terms.device = 'cpu'
  end
  local own_jobs, rate = key('client', terms.client), key('rate', terms.client)
  if call('ZCARD', key('queue', terms.device)) >= terms.max_queued then
    return {'queue-full', id, 5}
  end
  if terms.max_own and call('ZCARD', own_jobs) >= terms.max_own then
    return {'client-full', id, 2}
  end
  if terms.max_rate and tonumber(call('GET', rate) or 0) >= terms.max_rate then
    return {'too-fast', id, math.max(1, call('TTL', rate))}
  end
  local has_new_files = terms.files and call('EXISTS', key('files', terms.files)) == 0
  local bytes = #code + #options + #submission + (has_new_files and #files or 0)
  local lack = lack_of_room(terms, bytes)
  if lack then return {lack, id, WAIT_FOR_ROOM_S} end

  local turn = next_turn(terms.client, terms.device)
  call('HSET', key('job', id), 'format', terms.format, 'client', terms.client,
    'token', terms.token, 'device', terms.device, 'turn', turn, 'attempts', 0,
    'created_ms', now_ms, 'retention_ms', terms.retention_ms, 'code', code, 'options', options,
    'submission', submission)
  if terms.files then call('HSET', key('job', id), 'files', terms.files) end
  if has_new_files then call('SET', key('files', terms.files), files) end
  if terms.may_emulate then call('HSET', key('job', id), 'may_emulate', 1) end
  call('ZADD', own_jobs, turn, id)
  enqueue({id = id, device = terms.device, turn = turn})
  keep(load(id), 'inf')
  count('accepted')
  if idempotency then
    call('HSET', key('job', id), 'fingerprint', terms.fingerprint)
    call('SET', idempotency, id, 'EX', IDEMPOTENCY_S)
  end
  if terms.max_rate and call('INCR', rate) == 1 then call('EXPIRE', rate, 60) end
  return {'created', id, 0}
end

function operations.files(id)
  local job = load(id)
  return job and job.files and call('GET', key('files', job.files))
end

function operations.events(id, start)
  return {call('HGET', key('job', id), 'state'), call('LRANGE', key('events', id), start, -1)}
end

-- Returns the counters, the number of running jobs, and that of waiting ones on each device.
function operations.statistics(...)
  local figures = {call('HGETALL', key('counters')), call('ZCARD', key('leases'))}
  for _, device in ipairs({...}) do table.insert(figures, call('ZCARD', key('queue', device))) end
  return figures
end

-- With `only_client`, another client's job stays in the queue, and the answer is 'stranger'.
function operations.claim(device, lease_ms, only_client)
  local id, turn = unpack(call('ZRANGE', key('queue', device), 0, 0, 'WITHSCORES'))
  if not id then return nil end
  local job = load(id)
  if job and only_client and job.client ~= only_client then return 'stranger' end
  call('ZREM', key('queue', device), id)
  if not job then return nil end
  call('SET', key('turn', device), turn)
  call('ZADD', key('leases'), now_ms + lease_ms, id)
  local attempt = call('HINCRBY', key('job', id), 'attempts', 1)
  set_state(id, 'running')
  return {id, attempt, unpack(call('HMGET', key('job', id), 'format', 'code', 'options'))}
end

-- Returns 0 once the worker should stop: the job has ended, is gone, or another worker has it.
function operations.renew(id, attempt, lease_ms)
  local job = load(id)
  if not is_held(job, attempt) then return 0 end
  -- Asked several times a second, so as to notice a cancellation; most calls need no write.
  if tonumber(call('ZSCORE', key('leases'), id) or 0) < now_ms + 0.8 * lease_ms then
    -- After an outage the sweeper may have been first, though this worker never stopped.
    if call('ZREM', key('queue', job.device), id) == 1 then set_state(id, 'running') end
    call('ZADD', key('leases'), now_ms + lease_ms, id)
  end
  return 1
end

function operations.progress(id, attempt, event)
  if is_held(load(id), attempt) and call('LLEN', key('events', id)) < MAX_PROGRESS_EVENTS then
    call('RPUSH', key('events', id), event)
    announce(id, 'running')
  end
end

-- The first report wins, whichever attempt made it.
function operations.finish(id, outcome, shape, report)
  local job = load(id)
  if not is_open(job) then return 0 end
  unlist(job)
  call('HSET', key('job', id), 'report', report, 'report_shape', shape)
  close(job, 'done')
  count('outcome:' .. outcome)
  local duration_ms = now_ms - job.created_ms
  count('duration_ms', duration_ms)
  for _, bucket_s in ipairs(DURATION_BUCKETS_S) do
    count('within_s:' .. bucket_s, duration_ms <= bucket_s * 1000 and 1 or 0)
  end
  return 1
end

function operations.fail(id, attempt, problem)
  local job = load(id)
  if is_held(job, attempt) then close(job, 'failed', problem) end
end

function operations.retry(id, attempt, max_attempts, reason)
  local job = load(id)
  if is_held(job, attempt) and job.state == 'running' then retry(job, max_attempts, reason) end
end

function operations.cancel(id)
  local job = load(id)
  if is_open(job) then close(job, 'cancelled') end
end

function operations.delete(id)
  local job = load(id)
  if not job then return end
  unlist(job)
  keep(job, 0)
  announce(id, 'deleted')
end

-- Keeps each job for `retention_ms` at most, and enters in keeping.lua's lists those that an earlier
-- release stored. Returns how many will now leave sooner.
function operations.review(retention_ms, ...)
  local shortened = 0
  for _, id in ipairs({...}) do
    local job, record = load(id), key('job', id)
    local cut_ms = job and math.max(0, job.retention_ms - retention_ms)
    if job and (cut_ms > 0 or not call('ZSCORE', key('erasures'), record)) then
      call('ZREM', key('erasures'), record)
      call('HSET', record, 'retention_ms', job.retention_ms - cut_ms)
      -- No expiry: the job has not ended, or an operator chose to keep it.
      local left_ms = call('PTTL', record)
      keep(job, left_ms < 0 and 'inf' or math.max(1, now_ms + left_ms - cut_ms))
      if cut_ms > 0 then shortened = shortened + 1 end
    end
  end
  return shortened
end

-- Returns the id and the new state of each job whose lease had run out.
function operations.sweep(max_attempts, lease_ms, gpu_wait_ms)
  local swept = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', key('leases'), '-inf', now_ms)) do
    call('ZREM', key('leases'), id)
    local job = load(id)
    if is_open(job) then
      table.insert(swept, {id, retry(job, max_attempts, 'its worker died or was cut off.')})
    end
  end
  call('ZREMRANGEBYSCORE', key('slots'), '-inf', now_ms)
  rescue_from_gpu_queue(lease_ms, gpu_wait_ms)
  for _, device in ipairs(DEVICES) do
    for _ = call('LLEN', key('tickets', device)) + 1, call('ZCARD', key('queue', device)) do
      send_ticket(device)
    end
  end
  return swept
end

function operations.leave(slot)
  call('ZREM', key('slots'), slot)
  call('DEL', key('slot', slot))
end

function operations.beat(slot, node_json, lifetime_ms)
  operations.leave(slot)
  call('ZADD', key('slots'), now_ms + lifetime_ms, slot)
  call('SET', key('slot', slot), node_json, 'PX', lifetime_ms)
end

-- Returns 0 while another worker has the GPU.
function operations.hold_gpu(gpu, node, lease_ms)
  if (call('GET', key('card', gpu)) or node) ~= node then return 0 end
  call('DEL', key('card', gpu))
  if tonumber(lease_ms) > 0 then call('SET', key('card', gpu), node, 'PX', lease_ms) end
  return 1
end

operations.slots = live_slots

return operations[ARGV[1]](unpack(ARGV, 2))
