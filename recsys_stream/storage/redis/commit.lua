#!lua
-- The one way in which state changes: check everything, then write everything.
-- Lua does not roll back, so no check follows the first write. The shebang makes Redis refuse the whole script
-- when it is out of memory.
--
-- KEYS: the journal's last position, the journal, the running snapshot's earlier histories.
-- ARGV: the position that the caller read at, then five sections, each a count and that many lists, each list a
-- length and its words: guards (an expected reply, then a read command), versions (history keys and their headers,
-- in turn), write commands, journal entries (fields and values), and the commands that open the latch.

local at = 1
local function section()
  local lists = {}
  at = at + 1
  for n = 1, tonumber(ARGV[at]) do
    at = at + 1
    lists[n] = {first = at + 1, last = at + tonumber(ARGV[at])}
    at = lists[n].last
  end
  return lists
end
local guards, versions, commands, entries, clearing = section(), section(), section(), section(), section()

local function each_history(visit)
  for _, list in ipairs(versions) do
    for n = list.first, list.last, 2 do
      if visit(ARGV[n], ARGV[n + 1]) == false then return false end
    end
  end
  return true
end

local function run(lists)
  for _, list in ipairs(lists) do redis.call(unpack(ARGV, list.first, list.last)) end
end

local position = ARGV[1]
local undisturbed = redis.call('GET', KEYS[1]) == position
if not undisturbed and #redis.call('XRANGE', KEYS[2], position, position) == 0 then return {'conflict'} end

for n, guard in ipairs(guards) do
  local reply = redis.call(unpack(ARGV, guard.first + 1, guard.last))
  if tostring(reply or '') ~= ARGV[guard.first] then return {'guard', n - 1} end
end

-- Every change of a history adds a journal entry, so with none added since the read, no version has moved.
local function unchanged(key, header) return redis.call('GETRANGE', key, 0, 7) == header end
if not undisturbed and not each_history(unchanged) then return {'conflict'} end

if #entries > 0 and redis.call('EXISTS', KEYS[3]) == 1 then
  each_history(function(key) redis.call('HSETNX', KEYS[3], key, redis.call('GET', key) or '') end)
end
run(commands)
for _, entry in ipairs(entries) do
  position = redis.call('XADD', KEYS[2], '*', unpack(ARGV, entry.first, entry.last))
  redis.call('SET', KEYS[1], position)
end
run(clearing)
return {'done', position, undisturbed and 1 or 0}
