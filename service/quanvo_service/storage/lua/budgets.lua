-- The QPU seconds of keys and runs. A hardware job's data holds its own share of both.

-- Reserves the job's caps, which IBM may charge in full. Near a limit they shrink to fit.
-- If too little is left, it returns the limit ("key" or "run") and what is left of it.
local function reserve(id, key, run)
  local for_key = number(key, 'qpu_seconds') - number(key, 'qpu_spent') - number(key, 'qpu_reserved')
  local for_run = tonumber(given.cap) - number(run, 'qpu_spent') - number(run, 'qpu_reserved')
  local left = math.max(0, math.min(for_key, for_run))
  local granted = math.min(tonumber(given.most), math.floor(left))
  if granted < tonumber(given.least) then return for_key < for_run and 'key' or 'run', tostring(left) end
  for _, budget in ipairs({key, run, data(id)}) do call('HINCRBYFLOAT', budget, 'qpu_reserved', granted) end
  call('HSETNX', run, 'device', given.device)
  call('HSET', data(id), 'qpu_record', given.record, 'qpu_revision', 0, 'qpu_granted', granted)
  call('HSET', data(id), 'qpu_key', key, 'qpu_run', run)
  call('SADD', 'quanvo:qpu:used-tags', given.tag)
  if given['job.run'] then
    call('LPUSH', run .. ':jobs', id .. ' ' .. given.step)
    call('SADD', 'quanvo:qpu:run-owners:' .. given['job.run'], given['job.owner'])
  end
end

-- Stores a job's record and moves its key's and run's budgets with it, unless another worker came first.
function ops.save_record()
  local job = data(given.id)
  if call('HGET', job, 'qpu_revision') ~= given.revision then return 0 end
  call('HSET', job, 'qpu_revision', given.revision + 1, 'qpu_record', given.record)
  if given.usage then call('HSET', record(given.id), 'usage', given.usage) end
  if given.calibration then call('HSET', job, 'calibration', given.calibration) end
  for _, field in ipairs({'qpu_reserved', 'qpu_spent', 'qpu_lost'}) do
    local change = given[field] - number(job, field)
    call('HSET', job, field, given[field])
    for _, budget in ipairs(call('HMGET', job, 'qpu_key', 'qpu_run')) do
      if change ~= 0 then call('HINCRBYFLOAT', budget, field, change) end
    end
  end
  return 1
end

function ops.claim_submission()
  local recent = 'quanvo:qpu:submissions'
  call('ZREMRANGEBYSCORE', recent, '-inf', tostring(now - 61))
  return call('ZCARD', recent) < tonumber(given.per_minute) and call('ZADD', recent, now, given.token) or 0
end
