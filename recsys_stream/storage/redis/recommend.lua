#!lua name=$namespace
-- The read function: one page of a user's recommendation list, as JSON, computed inside Redis.
--
--   FCALL_RO $function 0 USER K [offset N] [category NAME]... [exclude ITEM]... [slot NAME] [seen VALUE]
--   FCALL_RO ${namespace}_trending 0 K [the same pairs]
--
-- With shards, both take one key in place of the 0: the name of the user's shard (see `layout.py`).
--
-- It goes through the user's stored list (see `lists.py` for its form), and leaves out items that are hidden, expired,
-- deleted, excluded or in other categories. When the stored list runs out, it goes on with trending items. HTTP passes
-- `more LIST` instead: the rest of the catalogue, ranked. HTTP and the Python client call this function too, so the
-- rules agree.
--
-- It holds no rule of a slot. It only tests whether an item is in the slot's set (see `slots.py`), and names in
-- `unapplied` whatever else the slot asks for that the stored list does not have.
--
-- This file is a template. `read_function.py` fills in the key names and limits, which start with a dollar sign.

local HAS_SHARDS = $has_shards
-- The start of every key that this call reads.
local shard = '$namespace'

local DEFAULT_SLOT = 'default'
local NO_RULES = {stamp = ''}
-- A stamp starts with this many characters that stand for the default slot's settings.
local CHECKSUM_LENGTH = 8

local MAX_K = $max_k
local MAX_OFFSET = $max_offset
local TRENDING_LENGTH = $trending_length

-- A packed history is a header, then entries: an 8-byte time, a 4-byte item number, and the event's kind last.
-- The header's first byte is the format. The kinds below `retract` are feedback.
local HEADER_BYTES = $header_bytes
local FORMAT_1 = {entry_bytes = $entry_bytes_1, retract = $retract_1}
local FORMAT_2 = {entry_bytes = $entry_bytes, retract = $kind_retract}
local WITHDRAWN_BY = {[$kind_refund] = $kind_purchase, [$kind_remove_from_cart] = $kind_cart}
local NEVER_RETURNS = {[$kind_rating] = true, [$kind_interaction] = true, [$kind_like] = true, [$kind_dislike] = true}
local SEEN_VALUES = {auto = true, exclude = true, allow = true, only = true}

-- How many of a list's entries are looked up at once. A filter by category drops many, so it takes more at a time.
local LEAST_ENTRIES_BY_CATEGORY = 50
local MOST_ENTRIES = 1000

local function whole_number(text, name, least, most)
  local number = text and string.match(text, '^%d+$$') and tonumber(text)
  if not number or number < least or number > most then
    error(redis.error_reply('ERR ' .. name .. ' must be a whole number from ' .. least .. ' to ' .. most))
  end
  return number
end

-- The request as a page to fill. `args[first]` is k, and pairs of a name and a value follow. A page has:
--   user, k, offset, more   as asked
--   slot, seen, exact       as asked; with `exact`, a list must be known to be current, and not just have the rules
--   rules                   the slot's `SlotEntry`
--   categories, wanted      the categories asked for, as a list and as a set
--   excludes                whether any item was excluded
--   met                     the set of items that must not be added: excluded, or passed already
--   skip                    how many eligible items are still to be skipped for the offset
--   items                   the entries so far, as JSON
--   last_score              the last score that was passed, as text
--   cut                     whether a trending list ended at its stored length or could not be used, so that more
--                           items may exist
--   topped_up               how many trending items follow the user's own
local function parse(user, args, first)
  local page = {user = user, slot = DEFAULT_SLOT, k = whole_number(args[first] or '10', 'k', 1, MAX_K)}
  page.skip = 0
  page.met = {}
  page.items = {}
  for n = first + 1, #args, 2 do
    local name = string.lower(args[n])
    local value = args[n + 1]
    if name == 'offset' then
      page.skip = whole_number(value, 'offset', 0, MAX_OFFSET)
    elseif value and name == 'category' then
      page.categories = page.categories or {}
      page.wanted = page.wanted or {}
      if not page.wanted[value] then table.insert(page.categories, value) end
      page.wanted[value] = true
    elseif value and name == 'exclude' then
      page.met[value] = true
      page.excludes = true
    elseif value and name == 'slot' then
      page.slot = value
    elseif name == 'seen' then
      if not SEEN_VALUES[value] then error(redis.error_reply('ERR seen must be auto, exclude, allow or only')) end
      page.seen = value
    elseif value and name == 'exact' then
      page.exact = true
    elseif value and name == 'more' then
      page.more = value
    else
      error(redis.error_reply('ERR after k come pairs: offset N, category NAME, exclude ITEM, slot NAME or seen VALUE'))
    end
  end
  page.offset = page.skip
  return page
end

-- Whether an item's stored categories, a JSON array or false, include a wanted one.
local function in_categories(stored, wanted)
  for _, category in ipairs(stored and cjson.decode(stored) or {}) do
    if wanted[category] then return true end
  end
  return false
end

-- Adds to `seen` the numbers of the items that a history has an event on, withdrawn ones and impressions aside.
-- Returns whether any of those events has a type after which an item may return.
local function add_seen(seen, history)
  local format = string.byte(history) == 1 and FORMAT_1 or FORMAT_2
  local may_return = false
  local retracted = {}
  -- By kind and item, how many earlier events are still to be withdrawn. Entries are read newest first.
  local due = {[$kind_purchase] = {}, [$kind_cart] = {}}
  for at = #history - format.entry_bytes + 1, HEADER_BYTES + 1, -format.entry_bytes do
    local kind = string.byte(history, at + format.entry_bytes - 1)
    local item = struct.unpack('<i4', history, at + 8)
    if kind == format.retract then
      retracted[item] = true
    elseif WITHDRAWN_BY[kind] then
      due[WITHDRAWN_BY[kind]][item] = (due[WITHDRAWN_BY[kind]][item] or 0) + 1
    elseif due[kind] and (due[kind][item] or 0) > 0 then
      due[kind][item] = due[kind][item] - 1
    elseif kind < format.retract and not retracted[item] then
      seen[item] = true
      may_return = may_return or not NEVER_RETURNS[kind]
    end
  end
  return may_return
end

-- The ids that a history's links name: its account and its visitors. They are JSON in blocks (see `state/links.py`).
local function linked_ids(history)
  if string.byte(history) == 1 then return {} end
  local json = {}
  local size = FORMAT_2.entry_bytes
  for last = #history, HEADER_BYTES + 1, -size do
    local kind = string.byte(history, last)
    if kind < $kind_merge then break end
    if kind == $kind_merge then table.insert(json, 1, string.sub(history, last - size + 1, last - 1)) end
  end
  local links = #json > 0 and cjson.decode(table.concat(json)) or {}
  local ids = {links.account}
  for visitor in pairs(links.visitors or {}) do table.insert(ids, visitor) end
  return ids
end

-- The items that the user, or anyone whom merges link them to, has seen, and whether any of those may return.
-- An event that was withdrawn under another of those ids still counts. With shards, a call cannot read the linked
-- histories, and so a user who has links gets nil.
local function seen_items(user)
  local seen = {}
  local may_return = false
  local group = {user}
  local in_group = {[user or ''] = true}
  for _, member in ipairs(group) do
    local history = redis.call('GET', shard .. '$history' .. member) or ''
    for _, id in ipairs(linked_ids(history)) do
      if HAS_SHARDS then return nil end
      if not in_group[id] then table.insert(group, id) end
      in_group[id] = true
    end
    may_return = add_seen(seen, history) or may_return
  end
  return seen, may_return
end

-- At most `count` of the entries after byte `at`: their ids as JSON text, their ids, their scores, and where they end.
-- Matching the text costs less than decoding a whole list for one page.
local function entries(list, at, count)
  local find = string.find
  local first = at
  local texts = {}
  local scores = {}
  for n = 1, count do
    local _, last, text, score = find(list, '^,?%["([^"]*)",([^%]]*)%]', at + 1)
    if not last then break end
    at = last
    texts[n] = text
    scores[n] = score
  end
  local ids = texts
  local has_escapes = find(string.sub(list, first, at), '\\', 1, true)
  if has_escapes then ids = cjson.decode('["' .. table.concat(texts, '","') .. '"]') end
  return texts, ids, scores, at
end

-- For each of these items, 1 if it is hidden, expired or deleted, and else 0. Many systems have none of the last two.
local function unlisted(ids)
  local flags = redis.call('SMISMEMBER', shard .. '$hidden', unpack(ids))
  if redis.call('EXISTS', shard .. '$expiry', shard .. '$deleted') == 0 then return flags end
  local expiry = redis.call('ZMSCORE', shard .. '$expiry', unpack(ids))
  local deleted = redis.call('ZMSCORE', shard .. '$deleted', unpack(ids))
  local clock = redis.call('TIME')
  local now = clock[1] * 1000000 + clock[2]
  for n = 1, #ids do
    if deleted[n] or (expiry[n] and tonumber(expiry[n]) <= now) then flags[n] = 1 end
  end
  return flags
end

-- Adds a list's eligible items to the page, until it is full. Returns how many entries it went through.
-- Scores never rise above those of an earlier list. `is_seen(place)` is for lists that are not the user's own.
local function fill(page, list, is_seen)
  local _, at = string.find(list, '"items":[', 1, true)
  local place = 0
  local ceiling = page.last_score
  local items = page.items
  local met = page.met
  local wanted = page.wanted
  local skip = page.skip
  local k = page.k
  local count = #items
  local least = (wanted or page.rules.filtered) and LEAST_ENTRIES_BY_CATEGORY or 1
  while count < k do
    local needed = skip + k - count
    local texts, ids, scores
    texts, ids, scores, at = entries(list, at, math.min(math.max(needed, least), MOST_ENTRIES))
    if #ids == 0 then break end
    local hidden = unlisted(ids)
    local passing = page.rules.filtered and redis.call('SMISMEMBER', shard .. '$slot' .. page.slot, unpack(ids))
    local categories = wanted and redis.call('HMGET', shard .. '$categories', unpack(ids))
    for n = 1, #ids do
      local id = ids[n]
      if ceiling and tonumber(scores[n]) > tonumber(ceiling) then scores[n] = ceiling end
      if hidden[n] == 0 and not met[id] and count < k and not (is_seen and is_seen(place + n))
          and (not passing or passing[n] == 1) and (not wanted or in_categories(categories[n], wanted)) then
        met[id] = true
        if skip > 0 then
          skip = skip - 1
        else
          count = count + 1
          items[count] = '{"item":"' .. texts[n] .. '","score":' .. scores[n] .. '}'
        end
      end
    end
    place = place + #ids
    page.last_score = scores[#ids]
  end
  page.skip = skip
  return place
end

-- The user's variant in an A/B test, by the same hash as `Split.variant_of` in Python. With no user it is the first.
local function variant_of(user)
  local split = cjson.decode(redis.call('HGET', shard .. '$trending', '') or '{"names":["default"]}')
  local bucket = user and #split.names > 1 and tonumber(string.sub(redis.sha1hex(split.salt .. user), 1, 8), 16)
  for n, name in ipairs(split.names) do
    if not bucket or bucket < split.bounds[n] then return name end
  end
end

-- Goes on with trending items: overall if asked, then by the page's categories. Notes a list cut at its stored length.
local function fill_from_trending(page, variant, overall)
  local seen = seen_items(page.user)
  if not seen then
    page.cut = true
    return
  end
  local fields = {}
  if overall then table.insert(fields, variant) end
  for _, category in ipairs(page.categories or {}) do table.insert(fields, variant .. ':' .. category) end
  for _, field in ipairs(fields) do
    if #page.items == page.k then return end
    local list, numbers = unpack(redis.call('HMGET', shard .. '$trending', field, '#' .. field))
    local function is_seen(place) return seen[struct.unpack('<i4', numbers, 4 * place - 3)] end
    local length = list and fill(page, list, is_seen) or 0
    if length >= TRENDING_LENGTH and (field ~= variant or not page.categories) then page.cut = true end
  end
end

-- The reason that a reply gives for having fewer than k items.
local function why_short(page)
  if page.cut and not page.more then return 'the stored lists ran out; the HTTP call goes on through the catalogue' end
  if redis.call('EXISTS', shard .. '$item_ids') == 0 then return 'no items are known yet' end
  return 'no more items: the others are seen or hidden' .. (page.categories and ', in other categories' or '') ..
    (page.rules ~= NO_RULES and ', left out by the slot' or '') ..
    (page.excludes and ', excluded' or '') .. (page.offset > 0 and ', before the offset' or '')
end

-- A stored list's model, variant and source, and its model alone, as JSON text.
local function head_of(list) return string.match(list, '^{"format":%d+,([^[]*),"items":%[') end
local function model_of(list) return string.match(list, '"model":([^,]*)') end

-- The reply's id, as `reply_id` makes it in Python.
local function id_of(page, list)
  local model = string.match(model_of(list), '"(.*)"') or 'none'
  return page.slot .. ':' .. string.match(list, '"variant":"([^"]*)"') .. ':' .. model
end

-- During a swap `more` replaces a trending list of the model before.
local function is_outdated(page, list) return page.more and model_of(page.more) ~= model_of(list) end
-- An idle user's list can outlive its model by hours, so it is continued, and its pages neither repeat nor skip.
local function kind_of(list) return string.match(list, '"variant":([^[]*),"items":%[') end
local function is_replaced(page, list) return is_outdated(page, list) and kind_of(page.more) ~= kind_of(list) end

-- Each of these two fills the page from what is stored, and returns the list whose model and source the reply names.
local function from_own_list(page, list)
  if is_replaced(page, list) then return page.more end
  fill(page, list)
  local own = #page.items
  if own < page.k and not page.more and not page.rules.no_top_up then
    fill_from_trending(page, string.match(list, '"variant":"([^"]*)"'), not page.categories)
    if #page.items > own then page.topped_up = #page.items - own end
  end
  return list
end

local function from_trending(page)
  local variant = variant_of(page.user)
  local list = redis.call('HGET', shard .. '$trending', variant) or
    '{"format":0,"model":null,"variant":"' .. variant .. '","source":"trending","items":[]}'
  if is_outdated(page, list) then return page.more end
  fill_from_trending(page, variant, true)
  return list
end

local crc_table
-- The CRC-32 of a text, as zlib computes it.
local function crc32(text)
  if not crc_table then
    crc_table = {}
    for byte = 0, 255 do
      local crc = byte
      for _ = 1, 8 do crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) * 0xEDB88320) end
      crc_table[byte] = crc
    end
  end
  local crc = -1
  for at = 1, #text do
    crc = bit.bxor(bit.rshift(crc, 8), crc_table[bit.band(bit.bxor(crc, string.byte(text, at)), 255)])
  end
  return bit.bnot(crc) % 2 ^ 32
end

local function wrong_shard()
  error(redis.error_reply('WRONGSHARD pass one key: of the names in $home_shards, the one at the CRC-32 of the ' ..
    "user's id modulo their number. If you did, the shards have changed, so read the names again"))
end

-- Makes the call read the shard that it was given.
local function enter_shard(keys)
  if #keys ~= 1 then wrong_shard() end
  shard = keys[1]
  -- While a slot moves, each node has only some of its keys, and refuses a command on several that it lacks.
  local reply = redis.pcall('EXISTS', shard .. '$absent' .. 1, shard .. '$absent' .. 2)
  if reply ~= 0 and string.find(reply.err, 'ACL') then error(reply) end
  if reply ~= 0 then error(redis.error_reply('TRYAGAIN the shard is moving to another node')) end
end

-- Refuses a call on another shard than the user's, where they would pass for an unknown user.
local function check_shard(user)
  local stored = redis.call('GET', shard .. '$shards') or wrong_shard()
  local names = cjson.decode(stored)
  if user and names[crc32(user) % #names + 1] ~= shard then wrong_shard() end
end

local function rules_of(slot)
  local stored = string.match(slot, '^[%w._-]+$$') and redis.call('HGET', shard .. '$slots', slot)
  if stored then return cjson.decode(stored) end
  if slot == DEFAULT_SLOT then return NO_RULES end
  error(redis.error_reply('ERR there is no slot of that name: `recsys-stream slots list` shows them'))
end

-- Whether the list was made under today's default slot. With `exact`, also under today's matches of its filters.
local function follows_rules(page, list)
  local rules = page.rules
  local stamp = string.sub(list, -2) == '"}' and string.match(list, '"rules":"(%x+)"}$$', -32) or ''
  if not page.exact or rules.stamp == '' then
    return string.sub(stamp, 1, CHECKSUM_LENGTH) == string.sub(rules.stamp, 1, CHECKSUM_LENGTH)
  end
  local changes, covered = unpack(redis.call('HMGET', shard .. '$slots', '!changes', '!covered'))
  return rules.exact and stamp == rules.stamp and changes == covered
end

-- The reply's last field, which names the rules that the page lacks, or no text.
local function unapplied_field(page, list)
  if page.more then return '' end
  local names = {}
  if page.rules.unapplied then table.insert(names, page.rules.unapplied) end
  if page.seen and page.rules.seen then table.insert(names, 'seen=auto') end
  if not follows_rules(page, list) then table.insert(names, 'the latest change of the default slot') end
  return #names > 0 and ',"unapplied":"' .. table.concat(names, ', ') .. '"' or ''
end

-- Stored lists are those of `seen auto`. Refuses any other value, unless it must give this user the same list.
local function check_seen(page)
  if page.seen == nil or page.seen == 'auto' then return end
  local seen, may_return = seen_items(page.user)
  local is_same = seen and (next(seen) == nil or (page.seen == 'exclude' and not may_return))
  if page.seen == 'only' or page.rules.seen or not is_same then
    error(redis.error_reply('ERR the stored list cannot answer seen ' .. page.seen .. ': ask the HTTP API'))
  end
end

-- Fills the page, and returns the reply.
local function answer(page)
  page.rules = rules_of(page.slot)
  local own = page.user and redis.call('GET', shard .. '$top' .. page.user)
  if HAS_SHARDS and not own then check_shard(page.user) end
  check_seen(page)
  local list = own and from_own_list(page, own) or from_trending(page)
  if page.more then fill(page, page.more) end

  local reason
  if #page.items < page.k then
    reason = why_short(page)
  elseif page.topped_up then
    reason = 'the stored list ran out, so the last items are trending ones'
  end
  local user_field = page.user and '"user":' .. cjson.encode(page.user) .. ',' or ''
  local topped_up_field = page.topped_up and ',"topped_up":' .. page.topped_up or ''
  local reason_field = reason and ',"reason":"' .. reason .. '"' or ''
  return '{"id":"' .. id_of(page, list) .. '",' .. user_field .. head_of(list) ..
    ',"items":[' .. table.concat(page.items, ',') .. ']' .. topped_up_field .. reason_field ..
    unapplied_field(page, list) .. '}'
end

local function recommend(keys, args)
  if HAS_SHARDS then enter_shard(keys) end
  if not args[1] or args[1] == '' then error(redis.error_reply('ERR the arguments are a user id and k')) end
  return answer(parse(args[1], args, 2))
end

local function trending(keys, args)
  if HAS_SHARDS then enter_shard(keys) end
  return answer(parse(nil, args, 1))
end

redis.register_function{function_name = '$function', callback = recommend, flags = {'no-writes'}}
redis.register_function{function_name = '${namespace}_trending', callback = trending, flags = {'no-writes'}}
