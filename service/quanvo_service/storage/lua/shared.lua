-- The files in this folder form one script, and each of its `ops` is atomic. ARGV is an operation's name, then
-- pairs of name and value. All but QPU work keeps to the commands that docket's in-memory Redis also has.

local given, ops, call = {}, {}, redis.call
for i = 2, #ARGV, 2 do given[ARGV[i]] = ARGV[i + 1] end

-- Seconds by Redis's clock, as text that keeps the microseconds.
local now = given.now or string.format('%d.%06d', unpack(call('TIME')))
function ops.now() return now end

local function record(id) return 'quanvo:job:' .. id end
local function data(id) return 'quanvo:data:' .. id end
local function hash(key)
  local flat, fields = call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end
local function number(key, field) return tonumber(call('HGET', key, field) or 0) end
