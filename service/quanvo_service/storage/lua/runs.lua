-- Runs, and the calls that were refused. A run's name within Redis is OWNER:ID.
--
-- quanvo:run:RUN                    its counts, and what its client reported
-- quanvo:run-jobs:RUN               its jobs' ids, by creation
-- quanvo:runs, runs:OWNER           runs by their last change, and above those the ones with a live job
-- quanvo:empty-runs:OWNER           runs whose jobs are all gone, of which only the newest stay
-- quanvo:refusals, refusals:OWNER   problems as JSON, by the time that each last happened

local LIVE_RANK = 1e10

local function run_of(job) return job.owner .. ':' .. job.run end

local function touch_run(owner, id, time)
  local run = owner .. ':' .. id
  local key = 'quanvo:run:' .. run
  if number(key, 'created') == 0 then call('HSET', key, 'id', id, 'owner', owner, 'created', time) end
  call('HSET', key, 'updated', time)
  local rank = tostring(time + (number(key, 'active_jobs') > 0 and LIVE_RANK or 0))
  call('ZADD', 'quanvo:runs', rank, run)
  call('ZADD', 'quanvo:runs:' .. owner, rank, run)
end

local function note_if_empty(owner, run)
  if call('ZCARD', 'quanvo:run-jobs:' .. run) > 0 then return end
  local empty = 'quanvo:empty-runs:' .. owner
  call('ZADD', empty, now, run)
  while call('ZCARD', empty) > tonumber(given.history_runs) do
    local oldest = call('ZRANGE', empty, 0, 0)[1]
    call('DEL', 'quanvo:run:' .. oldest)
    for _, index in ipairs({empty, 'quanvo:runs', 'quanvo:runs:' .. owner}) do call('ZREM', index, oldest) end
  end
end

local function join_run(job)
  if not job.run then return end
  local key = 'quanvo:run:' .. run_of(job)
  call('ZADD', 'quanvo:run-jobs:' .. run_of(job), job.created, job.id)
  call('ZREM', 'quanvo:empty-runs:' .. job.owner, run_of(job))
  call('HINCRBY', key, 'jobs', 1)
  call('HINCRBY', key, 'active_jobs', 1)
  call('HDEL', key, 'status')
  if job.queue == 'hardware' then
    local cap = string.match(call('HGET', data(job.id), 'head'), '"max_qpu_seconds":([%d.e+-]+)')
    call('HSET', key, 'backend', job.backend, 'max_qpu_seconds', cap or 0)
  elseif call('HEXISTS', key, 'max_qpu_seconds') == 0 then  -- a paid run keeps its QPU's name
    call('HSET', key, 'backend', job.backend)
  end
  call('HSET', record(job.id), 'in_run', 1)
  job.in_run = true
  touch_run(job.owner, job.run, job.created)
end

local function count_ending(job, status, time)
  if not job.in_run then return end
  local key = 'quanvo:run:' .. run_of(job)
  call('HINCRBY', key, 'active_jobs', -1)
  if status == 'failed' then call('HINCRBY', key, 'failed_jobs', 1) end
  if status == 'done' then
    call('HINCRBY', key, 'circuits', string.match(call('HGET', record(job.id), 'usage'), '"circuits":(%d+)'))
  end
  touch_run(job.owner, job.run, time)
end

local function leave_run(job)
  if not job.in_run then return end
  call('ZREM', 'quanvo:run-jobs:' .. run_of(job), job.id)
  note_if_empty(job.owner, run_of(job))
end

-- Counts a job from a release that did not list runs.
function ops.adopt()
  local job = hash(record(given.id))
  if job.in_run then return 0 end
  join_run(job)
  if job.ended then count_ending(job, job.status, job.ended) end
  return 1
end

function ops.report()
  local run = given.owner .. ':' .. given.id
  call('HDEL', 'quanvo:run:' .. run, 'status')
  for _, field in ipairs({'name', 'stage', 'step', 'steps', 'status'}) do
    if given[field] then call('HSET', 'quanvo:run:' .. run, field, given[field]) end
  end
  touch_run(given.owner, given.id, now)
  note_if_empty(given.owner, run)
  return 1
end

-- From now on the run takes no new job. Returns the jobs that it has, of which the caller cancels the live ones.
function ops.cancel_run()
  local key = 'quanvo:run:' .. given.run
  if number(key, 'created') > 0 then call('HSET', key, 'cancelled', 1) end
  return call('ZRANGE', 'quanvo:run-jobs:' .. given.run, 0, -1)
end

function ops.note_refusal()
  for _, index in ipairs({'quanvo:refusals', 'quanvo:refusals:' .. given.owner}) do
    call('ZADD', index, now, given.refusal)
    if call('ZCARD', index) > tonumber(given.kept) then call('ZREM', index, call('ZRANGE', index, 0, 0)[1]) end
  end
  return 1
end
