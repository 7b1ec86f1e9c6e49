#!lua name=$namespace
-- FCALL_RO $function 0 USER K [offset N] [category NAME]... [exclude ITEM]...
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

local function parse(args)
  if not args[1] or args[1] == '' then error(redis.error_reply('ERR the arguments are a user id and k')) end
  local page = {user = args[1], k = whole_number(args[2] or '10', 'k', 1, MAX_K), skip = 0, met = {}, items = {}}
  for n = 3, #args, 2 do
    local name, value = string.lower(args[n]), args[n + 1]
    if name == 'offset' then
      page.skip = whole_number(value, 'offset', 0, MAX_OFFSET)
    elseif value and name == 'category' then
      page.categories = page.categories or {}
      table.insert(page.categories, value)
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
    for _, name in ipairs(wanted) do
      if category == name then return true end
    end
  end
  return false
end

-- The numbers of the items that the user has an event on, retracted ones aside.
local function seen_items(user)
  local history, seen = redis.call('GET', '$history' .. user) or '', {}
  for at = HEADER_BYTES + 1, #history, ENTRY_BYTES do
    local item = struct.unpack('<i4', history, at + 8)
    seen[item] = string.byte(history, at + ENTRY_BYTES - 1) ~= RETRACT
  end
  return seen
end

-- Adds a list's eligible items to the page, until it is full. Returns how many entries it went through.
-- Scores never rise above those of an earlier list. `is_seen(place)` is for lists that are not the user's own.
local function fill(page, list, is_seen)
  local _, at = string.find(list, '"items":[', 1, true)
  local place, ceiling, items, met = 0, page.last_score, page.items, page.met
  while #items < page.k do
    local texts, ids, scores = {}, {}, {}
    for n = 1, math.min(math.max(page.skip + page.k - #items, page.categories and 50 or 1), 1000) do
      local _, last, text, score = string.find(list, '^,?%["([^"]*)",([^%]]*)%]', at + 1)
      if not last then break end
      at, texts[n], scores[n] = last, text, score
      ids[n] = string.find(text, '\\', 1, true) and cjson.decode('"' .. text .. '"') or text
    end
    if #ids == 0 then break end
    local hidden = redis.call('SMISMEMBER', '$hidden', unpack(ids))
    local categories = page.categories and redis.call('HMGET', '$categories', unpack(ids))
    for n, id in ipairs(ids) do
      local score = ceiling and tonumber(scores[n]) > tonumber(ceiling) and ceiling or scores[n]
      page.last_score = score
      if hidden[n] == 0 and not met[id] and #items < page.k and not (is_seen and is_seen(place + n))
          and (not categories or in_categories(categories[n], page.categories)) then
        met[id] = true
        if page.skip > 0 then
          page.skip = page.skip - 1
        else
          items[#items + 1] = '{"item":"' .. texts[n] .. '","score":' .. score .. '}'
        end
      end
    end
    place = place + #ids
  end
  return place
end

local function variant_of(user)
  local split = cjson.decode(redis.call('HGET', '$trending', '') or '{"names":["default"]}')
  local bucket = #split.names > 1 and tonumber(string.sub(redis.sha1hex(split.salt .. user), 1, 8), 16)
  for n, name in ipairs(split.names) do
    if not bucket or bucket < split.bounds[n] then return name end
  end
end

-- Returns whether one of the trending lists was cut at its stored length.
local function fill_from_trending(page, fields)
  local seen, cut = seen_items(page.user), false
  for _, field in ipairs(fields) do
    local list, numbers = unpack(redis.call('HMGET', '$trending', field, '#' .. field))
    local function is_seen(place) return seen[struct.unpack('<i4', numbers, 4 * place - 3)] end
    if list and fill(page, list, is_seen) >= TRENDING_LENGTH then cut = true end
  end
  return cut
end

local function top_up(page, variant)
  local fields = {variant}
  for n, category in ipairs(page.categories or {}) do fields[n] = variant .. ':' .. category end
  return fill_from_trending(page, fields)
end

local function why_short(page, cut)
  if cut then return 'the stored lists ran out; the HTTP call goes on through the catalogue' end
  if redis.call('EXISTS', '$item_ids') == 0 then return 'no items are known yet' end
  return 'no more items: the others are seen or hidden' .. (page.categories and ', in other categories' or '') ..
    (page.excludes and ', excluded' or '') .. (page.offset > 0 and ', before the offset' or '')
end

local function head_of(list) return string.match(list, '^{"format":%d+,(.-),"items":%[') end
local function model_of(list) return string.match(list, '"model":([^,]*)') end

local function recommend(_, args)
  local page = parse(args)
  local list, note, cut = redis.call('GET', '$top' .. page.user), '', false
  if list then
    -- A list comes wholly from one model, so during a swap `more` replaces the stored list.
    if page.more and model_of(page.more) ~= model_of(list) then list = page.more end
    fill(page, list)
  else
    local variant = variant_of(page.user)
    list = redis.call('HGET', '$trending', variant) or
      '{"format":0,"model":null,"variant":"' .. variant .. '","source":"trending","items":[]}'
    if page.more and model_of(page.more) ~= model_of(list) then
      list = page.more
    else
      fill_from_trending(page, {variant})
    end
  end
  local head, own = head_of(list), #page.items
  if own < page.k and page.more then
    fill(page, page.more)
  elseif own < page.k then
    cut = top_up(page, string.match(head, '"variant":"([^"]*)"'))
    local added = #page.items - own
    if added > 0 then
      note = ',"topped_up":' .. added .. ',"reason":"the stored list ran out, so the last items are trending ones"'
    end
  end
  if #page.items < page.k then
    note = (string.match(note, '^,"topped_up":%d+') or '') .. ',"reason":"' .. why_short(page, cut) .. '"'
  end
  return '{"user":' .. cjson.encode(page.user) .. ',' .. head .. ',"items":[' .. table.concat(page.items, ',') .. ']' ..
    note .. '}'
end

redis.register_function{function_name = '$function', callback = recommend, flags = {'no-writes'}}
