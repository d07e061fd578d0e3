-- Every change to a job.
--
-- quanvo:job:ID            the record
-- quanvo:data:ID           the request ("head", "rows:PART") and the outcomes ("outcome:PART")
-- quanvo:jobs, jobs:OWNER  ids by creation
-- quanvo:active:QUEUE      ids that have not ended
-- quanvo:ready             ids with a part to hand out, in fair order
-- quanvo:held              for each ticket, "ID:PART:ATTEMPT"
-- quanvo:lingering         tickets whose workers wait on the list quanvo:bell:TICKET for one more part
-- quanvo:expiry            ended simulator jobs, by the time of their removal
-- quanvo:fetched:OWNER     those that their owner has seen
-- quanvo:use:OWNER         what counts against an owner's limits

local READY, HELD, EXPIRY, STATS = 'quanvo:ready', 'quanvo:held', 'quanvo:expiry', 'quanvo:stats'
local LINGERING = 'quanvo:lingering'

local function use(owner) return 'quanvo:use:' .. owner end
local function is_active(job) return job.status == 'queued' or job.status == 'running' end
local function load(id) return hash(record(id)) end

-- Stores the arguments named "job.FIELD" and "data.FIELD".
local function save(id)
  for name, value in pairs(given) do
    local place, field = string.match(name, '^(%a+)%.(.+)$')
    if place then call('HSET', 'quanvo:' .. place .. ':' .. id, field, value) end
  end
end

-- Self-clocked fair queueing: a part is due after its own cost, times its owner's count of jobs.
-- So owners get equal shares, and a small job goes ahead of a large one's next part.
local function line_up(job)
  local cost = tonumber(job.part_seconds) * number(use(job.owner), 'jobs')
  call('ZADD', READY, tostring(number(STATS, 'clock') + cost), job.id)
end

-- Moves a job's bytes to one of its owner's counters: "bytes" until it is fetched, then "history".
local function charge(job, counter, bytes)
  if tonumber(job.bytes or 0) > 0 then call('HINCRBY', use(job.owner), job.counter, '-' .. job.bytes) end
  call('HINCRBY', use(job.owner), counter, bytes)
  call('HSET', record(job.id), 'counter', counter, 'bytes', bytes)
  job.counter, job.bytes = counter, bytes
end

local function release(job)
  call('DEL', data(job.id))
  if job.idempotency and call('GET', job.idempotency) == job.id then call('DEL', job.idempotency) end
  charge(job, 'history', '0')
end

local function remove(job)
  leave_run(job)
  release(job)
  call('DEL', record(job.id))
  for _, index in ipairs({'quanvo:jobs', 'quanvo:jobs:' .. job.owner, 'quanvo:fetched:' .. job.owner, EXPIRY}) do
    call('ZREM', index, job.id)
  end
end

local function finish(job, status)
  call('ZREM', 'quanvo:active:' .. job.queue, job.id)
  call('ZREM', READY, job.id)
  call('HSET', record(job.id), 'status', status, 'ended', now)
  call('HDEL', record(job.id), 'queue_position', 'detail')
  call('HINCRBY', use(job.owner), 'jobs', -1)
  if status == 'done' then call('HSET', record(job.id), 'parts_done', job.parts) end
  count_ending(job, status, now)
  call('HINCRBY', STATS, job.queue .. ':' .. status, 1)
  if job.queue == 'hardware' then
    charge(job, 'bytes', '0')
  else
    call('ZADD', EXPIRY, tostring(now + given.ttl), job.id)
    if status == 'done' then
      call('HDEL', data(job.id), 'head', 'calibration')
    else
      call('DEL', data(job.id))
      charge(job, 'bytes', '1024')
    end
  end
  call('PUBLISH', 'quanvo:ended', job.id)
end

-- Returns why the job must not be created, if so. Otherwise its QPU seconds are now reserved.
local function refusal(id, owner, idempotency)
  local earlier = idempotency and call('GET', idempotency)
  if earlier then
    local job = load(earlier)
    return {job.fingerprint == given['job.fingerprint'] and 'repeated' or 'conflict', earlier, job.status}
  end
  local run = given['job.run']
  if run and call('HEXISTS', 'quanvo:run:' .. owner .. ':' .. run, 'cancelled') == 1 then return {'cancelled', run} end
  if number(use(owner), 'jobs') >= tonumber(given.max_jobs) then return {'full', 'max_queued_jobs'} end
  if number(use(owner), 'bytes') + tonumber(given.bytes) > tonumber(given.max_bytes) then
    return {'full', 'max_queued_bytes'}
  end
  if given.cap then
    local account = 'quanvo:qpu:run:' .. owner .. ':' .. (run or id)  -- without a run it is its own
    local limit, left = reserve(id, 'quanvo:key:' .. owner, account)
    if limit then return {'over budget', limit, left} end
  end
end

function ops.create()
  local id, owner, idempotency = given['job.id'], given['job.owner'], given['job.idempotency']
  local refused = refusal(id, owner, idempotency)
  if refused then
    call('DEL', data(id))  -- a large job's data is written ahead of the script
    return refused
  end
  save(id)
  call('HSET', record(id), 'created', now)
  if idempotency then call('SET', idempotency, id) end
  local job = load(id)
  charge(job, 'bytes', given.bytes)
  call('HINCRBY', use(owner), 'jobs', 1)
  for _, index in ipairs({'quanvo:jobs', 'quanvo:jobs:' .. owner, 'quanvo:active:' .. job.queue}) do
    call('ZADD', index, job.created, id)
  end
  join_run(job)
  if job.queue == 'hardware' then return {'created', '0'} end
  line_up(job)
  local woken = 0
  while woken < tonumber(job.parts) and call('LLEN', LINGERING) > 0 do
    call('RPUSH', 'quanvo:bell:' .. call('LPOP', LINGERING), 1)
    woken = woken + 1
  end
  return {'created', tostring(woken)}
end

-- A ticket that comes again gets the part that it held, as a further attempt. A large job's rows are left out.
function ops.take()
  call('LREM', LINGERING, 0, given.ticket)
  call('DEL', 'quanvo:bell:' .. given.ticket)
  local id, part, attempt = string.match(call('HGET', HELD, given.ticket) or '', '^(%w+):(%d+):(%d+)$')
  local job = id and load(id)
  if not (job and is_active(job)) then
    call('HDEL', HELD, given.ticket)
    local first = call('ZRANGE', READY, 0, 0, 'WITHSCORES')
    if #first == 0 then return {} end
    id, attempt = first[1], 0
    job = load(id)
    part = call('HINCRBY', record(id), 'parts_taken', 1) - 1
    call('HSET', STATS, 'clock', first[2])
    if part + 1 < tonumber(job.parts) then line_up(job) else call('ZREM', READY, id) end
    if part == 0 then call('HSET', record(id), 'status', 'running', 'started', now) end
  end
  attempt = tonumber(attempt) + 1
  call('HSET', HELD, given.ticket, id .. ':' .. part .. ':' .. attempt)
  if attempt > 1 then call('HINCRBY', STATS, 'retries', 1) end
  local function piece(field) return call('HGET', data(id), field) or '' end
  local rows = tonumber(job.bytes) <= tonumber(given.small_bytes) and piece('rows:' .. part) or ''
  return {
    id, tonumber(part), tonumber(job.parts), attempt, tonumber(job.spent_ms or 0),
    piece('head'), rows, piece('calibration'),
  }
end

-- The first outcome of a part wins. Says whether the job is done, and whether the ticket lingers.
function ops.deliver()
  local lingers = given.may_linger and call('ZCARD', READY) == 0 and 1 or 0
  if lingers == 1 then call('LPUSH', LINGERING, given.ticket) end
  local held = string.match(call('HGET', HELD, given.ticket) or '', '^%w+:%d+')
  if held == given.id .. ':' .. given.part then call('HDEL', HELD, given.ticket) end
  local job = load(given.id)
  if not is_active(job) or call('HDEL', data(job.id), 'rows:' .. given.part) == 0 then
    -- A large outcome is written ahead of the script, also for a job whose data is gone.
    local has_data = is_active(job) or job.status == 'done' and job.bytes ~= '0'
    if not has_data then call('DEL', data(given.id)) end
    return {0, lingers}
  end
  save(job.id)
  call('HINCRBY', record(job.id), 'result_bytes', given.result_bytes)
  call('HINCRBY', record(job.id), 'spent_ms', given.spent_ms)
  call('HINCRBY', STATS, 'spent_ms', given.spent_ms)
  if call('HINCRBY', record(job.id), 'parts_done', 1) < tonumber(job.parts) then return {0, lingers} end
  finish(job, 'done')
  return {1, lingers}
end

function ops.update()
  local job = load(given.id)
  if not is_active(job) then return 0 end
  save(job.id)
  if given.status == 'running' and not job.started then call('HSET', record(job.id), 'started', now) end
  if is_active(given) then
    call('HSET', record(job.id), 'status', given.status)
  elseif given.status then
    finish(job, given.status)
  end
  return 1
end

-- The record, and the outcomes of a job that is done. A simulator job then joins its owner's history.
-- Large outcomes are only announced, by 1. The caller reads them itself, and comes again with `has_read`.
function ops.fetch()
  local job = load(given.id)
  if not job.id or (given.owner and given.owner ~= job.owner) then return {} end
  local reply = {call('HGETALL', record(job.id))}
  if job.status == 'done' and not given.has_read and call('HEXISTS', data(job.id), 'outcome:0') == 1 then
    if tonumber(job.result_bytes or 0) > tonumber(given.small_bytes) then return {reply[1], 1} end
    local outcomes = job.queue == 'hardware' and 1 or tonumber(job.parts)
    for part = 0, outcomes - 1 do reply[part + 2] = call('HGET', data(job.id), 'outcome:' .. part) end
  end
  if is_active(job) or job.queue == 'hardware' or given.reader ~= job.owner then return reply end

  if given.release then release(job) else charge(job, 'history', job.bytes) end
  local fetched = 'quanvo:fetched:' .. job.owner
  call('ZADD', fetched, now, job.id)
  while call('ZCARD', fetched) > tonumber(given.history_jobs)
    or call('ZCARD', fetched) > 1 and number(use(job.owner), 'history') > tonumber(given.history_bytes) do
    remove(load(call('ZRANGE', fetched, 0, 0)[1]))
  end
  return reply
end

function ops.delete()
  local job = load(given.id)
  if is_active(job) then return 0 end
  if job.id then remove(job) end
  return 1
end

-- The most that the live jobs and their results can come to.
function ops.promised_bytes()
  local total = 0
  for _, id in ipairs(call('ZRANGE', 'quanvo:active:simulator', 0, -1)) do total = total + number(record(id), 'bytes') end
  return total
end

function ops.expire()
  local due = call('ZRANGEBYSCORE', EXPIRY, '-inf', now, 'LIMIT', 0, 500)
  for i = 1, math.min(#due, 500) do remove(load(due[i])) end
  return #due
end
