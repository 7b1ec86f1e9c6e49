#!lua name=$namespace
-- FCALL_RO $function 0 USER K [offset N] [category NAME]... [exclude ITEM]...
-- FCALL_RO ${namespace}_trending 0 K [the same pairs]
--
-- The rules for reading a list stand here alone: HTTP and the Python client call this function too. When the stored
-- list runs out, it goes on with trending items. HTTP passes `more LIST` instead: the rest of the catalogue, ranked.

local MAX_K, MAX_OFFSET, TRENDING_LENGTH = $max_k, $max_offset, $trending_length
local HEADER_BYTES, ENTRY_BYTES, RETRACT = $header_bytes, $entry_bytes, $retract

local function whole_number(text, name, least, most)
  local number = text and string.match(text, '^%d+$$') and tonumber(text)
  if not number or number < least or number > most then
    error(redis.error_reply('ERR ' .. name .. ' must be a whole number from ' .. least .. ' to ' .. most))
  end
  return number
end

-- `args[first]` is k.
local function parse(user, args, first)
  local page = {user = user, k = whole_number(args[first] or '10', 'k', 1, MAX_K), skip = 0, met = {}, items = {}}
  for n = first + 1, #args, 2 do
    local name, value = string.lower(args[n]), args[n + 1]
    if name == 'offset' then
      page.skip = whole_number(value, 'offset', 0, MAX_OFFSET)
    elseif value and name == 'category' then
      page.categories, page.wanted = page.categories or {}, page.wanted or {}
      if not page.wanted[value] then table.insert(page.categories, value) end
      page.wanted[value] = true
    elseif value and name == 'exclude' then
      page.met[value], page.excludes = true, true
    elseif value and name == 'more' then
      page.more = value
    else
      error(redis.error_reply('ERR after k come pairs: offset N, category NAME or exclude ITEM'))
    end
  end
  page.offset = page.skip
  return page
end

local function in_categories(stored, wanted)
  for _, category in ipairs(stored and cjson.decode(stored) or {}) do
    if wanted[category] then return true end
  end
  return false
end

-- The numbers of the items that the user has an event on, retracted ones aside.
local function seen_items(user)
  local history, seen = user and redis.call('GET', '$history' .. user) or '', {}
  for at = HEADER_BYTES + 1, #history, ENTRY_BYTES do
    local kind = string.byte(history, at + ENTRY_BYTES - 1)
    if kind > RETRACT then break end -- the profile, which comes last
    seen[struct.unpack('<i4', history, at + 8)] = kind ~= RETRACT
  end
  return seen
end

-- At most `count` of the entries after byte `at`: their ids as JSON text, their ids, their scores, and where they end.
local function entries(list, at, count)
  local find, texts, scores, first = string.find, {}, {}, at
  for n = 1, count do
    local _, last, text, score = find(list, '^,?%["([^"]*)",([^%]]*)%]', at + 1)
    if not last then break end
    at, texts[n], scores[n] = last, text, score
  end
  local escaped = find(string.sub(list, first, at), '\\', 1, true)
  return texts, escaped and cjson.decode('["' .. table.concat(texts, '","') .. '"]') or texts, scores, at
end

-- Adds a list's eligible items to the page, until it is full. Returns how many entries it went through.
-- Scores never rise above those of an earlier list. `is_seen(place)` is for lists that are not the user's own.
local function fill(page, list, is_seen)
  local _, at = string.find(list, '"items":[', 1, true)
  local place, ceiling, items, met, wanted = 0, page.last_score, page.items, page.met, page.wanted
  local count, skip, k = #items, page.skip, page.k
  while count < k do
    local texts, ids, scores
    texts, ids, scores, at = entries(list, at, math.min(math.max(skip + k - count, wanted and 50 or 1), 1000))
    if #ids == 0 then break end
    local hidden = redis.call('SMISMEMBER', '$hidden', unpack(ids))
    local categories = wanted and redis.call('HMGET', '$categories', unpack(ids))
    for n = 1, #ids do
      local id = ids[n]
      if ceiling and tonumber(scores[n]) > tonumber(ceiling) then scores[n] = ceiling end
      if hidden[n] == 0 and not met[id] and count < k and not (is_seen and is_seen(place + n))
          and (not wanted or in_categories(categories[n], wanted)) then
        met[id] = true
        if skip > 0 then
          skip = skip - 1
        else
          count = count + 1
          items[count] = '{"item":"' .. texts[n] .. '","score":' .. scores[n] .. '}'
        end
      end
    end
    place, page.last_score = place + #ids, scores[#ids]
  end
  page.skip = skip
  return place
end

local function variant_of(user)
  local split = cjson.decode(redis.call('HGET', '$trending', '') or '{"names":["default"]}')
  local bucket = user and #split.names > 1 and tonumber(string.sub(redis.sha1hex(split.salt .. user), 1, 8), 16)
  for n, name in ipairs(split.names) do
    if not bucket or bucket < split.bounds[n] then return name end
  end
end

-- Goes on with trending items: overall if asked, then by the page's categories. Notes a list cut at its stored length.
local function fill_from_trending(page, variant, overall)
  local seen, fields = seen_items(page.user), {overall and variant or nil}
  for _, category in ipairs(page.categories or {}) do table.insert(fields, variant .. ':' .. category) end
  for _, field in ipairs(fields) do
    if #page.items == page.k then return end
    local list, numbers = unpack(redis.call('HMGET', '$trending', field, '#' .. field))
    local function is_seen(place) return seen[struct.unpack('<i4', numbers, 4 * place - 3)] end
    local length = list and fill(page, list, is_seen) or 0
    if length >= TRENDING_LENGTH and (field ~= variant or not page.categories) then page.cut = true end
  end
end

local function why_short(page)
  if page.cut and not page.more then return 'the stored lists ran out; the HTTP call goes on through the catalogue' end
  if redis.call('EXISTS', '$item_ids') == 0 then return 'no items are known yet' end
  return 'no more items: the others are seen or hidden' .. (page.categories and ', in other categories' or '') ..
    (page.excludes and ', excluded' or '') .. (page.offset > 0 and ', before the offset' or '')
end

local function head_of(list) return string.match(list, '^{"format":%d+,([^[]*),"items":%[') end
local function model_of(list) return string.match(list, '"model":([^,]*)') end

-- A list comes wholly from one model, so during a swap `more` replaces a stored list.
local function is_outdated(page, list) return page.more and model_of(page.more) ~= model_of(list) end

-- Each of these two fills the page from what is stored, and returns the list whose model and source the reply names.
local function from_own_list(page, list)
  if is_outdated(page, list) then return page.more end
  fill(page, list)
  local own = #page.items
  if own < page.k and not page.more then
    fill_from_trending(page, string.match(list, '"variant":"([^"]*)"'), not page.categories)
    page.topped_up = #page.items > own and #page.items - own
  end
  return list
end

local function from_trending(page)
  local variant = variant_of(page.user)
  local list = redis.call('HGET', '$trending', variant) or
    '{"format":0,"model":null,"variant":"' .. variant .. '","source":"trending","items":[]}'
  if is_outdated(page, list) then return page.more end
  fill_from_trending(page, variant, true)
  return list
end

local function answer(page)
  local own = page.user and redis.call('GET', '$top' .. page.user)
  local list = own and from_own_list(page, own) or from_trending(page)
  if page.more then fill(page, page.more) end
  local reason = #page.items < page.k and why_short(page) or
    page.topped_up and 'the stored list ran out, so the last items are trending ones'
  return '{' .. (page.user and '"user":' .. cjson.encode(page.user) .. ',' or '') .. head_of(list) ..
    ',"items":[' .. table.concat(page.items, ',') .. ']' ..
    (page.topped_up and ',"topped_up":' .. page.topped_up or '') ..
    (reason and ',"reason":"' .. reason .. '"' or '') .. '}'
end

local function recommend(_, args)
  if not args[1] or args[1] == '' then error(redis.error_reply('ERR the arguments are a user id and k')) end
  return answer(parse(args[1], args, 2))
end

local function trending(_, args) return answer(parse(nil, args, 1)) end

redis.register_function{function_name = '$function', callback = recommend, flags = {'no-writes'}}
redis.register_function{function_name = '${namespace}_trending', callback = trending, flags = {'no-writes'}}
