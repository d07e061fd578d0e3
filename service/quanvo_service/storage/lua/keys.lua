-- API keys: quanvo:key:NAME is a record, quanvo:keys all names, and quanvo:key-digests the name of each secret.

local DIGESTS = 'quanvo:key-digests'

function ops.issue_key()
  local key = 'quanvo:key:' .. given.name
  local old = call('HGET', key, 'digest')
  if old and not given.replace then return 0 end
  if old then call('HDEL', DIGESTS, old) end
  if not old then call('HSET', key, 'created', given.created, 'qpu_seconds', given.budget, 'admin', given.admin) end
  call('HSET', key, 'name', given.name, 'digest', given.digest)
  if old ~= given.digest then call('HSET', key, 'revoked', '0') end
  call('SADD', 'quanvo:keys', given.name)
  call('HSET', DIGESTS, given.digest, given.name)
  return 1
end

function ops.identify()
  if call('EXISTS', DIGESTS) == 0 then return 0 end
  local name = call('HGET', DIGESTS, given.digest)
  return name and call('HGETALL', 'quanvo:key:' .. name) or {}
end
