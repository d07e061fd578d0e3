-- Which workers are alive. docket's own heartbeats and schedule go by each host's clock, and these by Redis's.
--
-- quanvo:workers   for each "QUEUE NAME", "SLOTS EXPIRY"
-- quanvo:overdue   hardware tasks between two steps, by the time at which the next one is overdue

local WORKERS = 'quanvo:workers'

local function is_alive(heartbeat) return tonumber(string.match(heartbeat, ' (.+)')) > tonumber(now) end

function ops.heartbeat()
  for worker, heartbeat in pairs(hash(WORKERS)) do
    if not is_alive(heartbeat) then call('HDEL', WORKERS, worker) end
  end
  return call('HSET', WORKERS, given.worker, given.slots .. ' ' .. tostring(now + given.seconds))
end

function ops.workers()
  local alive = {}
  for worker, heartbeat in pairs(hash(WORKERS)) do
    if is_alive(heartbeat) then alive[#alive + 1] = worker .. ' ' .. heartbeat end
  end
  return alive
end

function ops.expect_step() return call('ZADD', 'quanvo:overdue', tostring(now + given.seconds), given.task) end

function ops.pop_overdue()
  local tasks = call('ZRANGEBYSCORE', 'quanvo:overdue', '-inf', now)
  for _, task in ipairs(tasks) do call('ZREM', 'quanvo:overdue', task) end
  return tasks
end
