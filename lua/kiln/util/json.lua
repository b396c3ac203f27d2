-- JSON, as RFC 8259 has it. Integers stay integers, and null is `json.null`, so that arrays have no holes.
local encoding = require "kiln.util.encoding"

local M = {}

local MAX_DEPTH = 200
local ARRAY = {}

M.null = setmetatable({}, { __tostring = function() return "null" end })

---Marks a table as an array, which only an empty one needs.
---@param items table
---@return table
function M.array(items)
  return setmetatable(items, ARRAY)
end

---@param value any
---@return boolean
function M.is_array(value)
  return type(value) == "table" and (getmetatable(value) == ARRAY or value[1] ~= nil)
end

---@param value any
---@return boolean
function M.is_object(value)
  return type(value) == "table" and value ~= M.null and not M.is_array(value)
end

local UNESCAPED = { ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }
local LITERALS = { ["true"] = true, ["false"] = false, null = M.null }

---@return any never so that it can end an `or`
local function fail(text, at, expected)
  local _, breaks = text:sub(1, at - 1):gsub("\n", "")
  local place = at > #text and "the end" or ("line %d, byte %d"):format(breaks + 1, at)
  error(("expected %s at %s"):format(expected, place), 0)
end

local function skip_space(text, at)
  return text:match("^[ \t\r\n]*()", at)
end

-- Each parse function takes the position of its first byte, and returns its value and the position after it.
local function parse_escape(text, at)
  local simple = UNESCAPED[text:sub(at + 1, at + 1)]
  if simple then return simple, at + 2 end
  local code = tonumber(text:match("^u(%x%x%x%x)", at + 1) or fail(text, at, "an escape"), 16)
  if code < 0xD800 or code > 0xDFFF then return utf8.char(code), at + 6 end
  local low = code < 0xDC00 and text:match("^\\u([dD][c-fC-F]%x%x)", at + 6) or fail(text, at, "a surrogate pair")
  return utf8.char(0x10000 + (code - 0xD800 << 10) + tonumber(low, 16) - 0xDC00), at + 12
end

local function parse_string(text, at)
  local plain, after = text:match('^"([^"\\\0-\31]*)"()', at)
  if plain then return plain, after end
  local pieces = {}
  at = at + 1
  while true do
    pieces[#pieces + 1], at = text:match('^([^"\\\0-\31]*)()', at)
    local stop = text:sub(at, at)
    if stop == '"' then return table.concat(pieces), at + 1 end
    if stop ~= "\\" then fail(text, at, "a closing quote") end
    pieces[#pieces + 1], at = parse_escape(text, at)
  end
end

local function parse_number(text, at)
  local after = text:match("^-?0()", at) or text:match("^-?[1-9][0-9]*()", at) or fail(text, at, "a value")
  after = text:match("^%.[0-9]+()", after) or after
  after = text:match("^[eE][-+]?[0-9]+()", after) or after
  return tonumber(text:sub(at, after - 1)) or fail(text, at, "a shorter number"), after
end

local parse_value

local function parse_element(text, at, array, depth)
  array[#array + 1], at = parse_value(text, at, depth)
  return at
end

local function parse_member(text, at, object, depth)
  if text:sub(at, at) ~= '"' then fail(text, at, "a key in double quotes") end
  local key, after = parse_string(text, at)
  if object[key] ~= nil then fail(text, at, ("a key other than the repeated '%s'"):format(key)) end
  after = text:match("^[ \t\r\n]*:[ \t\r\n]*()", after) or fail(text, after, "':'")
  object[key], after = parse_value(text, after, depth)
  return after
end

local function parse_items(text, at, container, parse_item, closer, depth)
  if depth > MAX_DEPTH then fail(text, at, ("at most %d levels of nesting"):format(MAX_DEPTH)) end
  at = skip_space(text, at + 1)
  if text:sub(at, at) == closer then return container, at + 1 end
  while true do
    at = skip_space(text, parse_item(text, at, container, depth))
    local mark = text:sub(at, at)
    if mark == closer then return container, at + 1 end
    if mark ~= "," then fail(text, at, ("',' or '%s'"):format(closer)) end
    at = skip_space(text, at + 1)
  end
end

function parse_value(text, at, depth)
  local first = text:sub(at, at)
  if first == '"' then return parse_string(text, at) end
  if first == "{" then return parse_items(text, at, {}, parse_member, "}", depth + 1) end
  if first == "[" then return parse_items(text, at, M.array {}, parse_element, "]", depth + 1) end
  local word, after = text:match("^([a-z]+)()", at)
  if LITERALS[word] ~= nil then return LITERALS[word], after end
  return parse_number(text, at)
end

local function parse_document(text)
  local valid, stray = utf8.len(text)
  if not valid then fail(text, stray, "UTF-8") end
  text = encoding.without_mark(text)
  local value, after = parse_value(text, skip_space(text, 1), 0)
  after = skip_space(text, after)
  if after <= #text then fail(text, after, "nothing more") end
  return value
end

---@param text string
---@return any value nil when the text is not JSON, or repeats a key
---@return string? reason
function M.decode(text)
  local ok, result = pcall(parse_document, text)
  if ok then return result end
  return nil, tostring(result)
end

local ESCAPED = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
for code = 0, 31 do ESCAPED[string.char(code)] = ESCAPED[string.char(code)] or ("\\u%04x"):format(code) end

local function encode_string(text)
  if not utf8.len(text) then error(("JSON cannot hold %q, which is not UTF-8"):format(text), 0) end
  return '"' .. text:gsub('["\\\0-\31]', ESCAPED) .. '"'
end

local function encode_float(number)
  if number ~= number or math.abs(number) == math.huge then error("JSON cannot hold " .. tostring(number), 0) end
  local text
  for digits = 15, 17 do
    text = ("%." .. digits .. "g"):format(number):gsub("[^-+0-9e]+", ".") -- whatever the locale's decimal point
    if tonumber(text) == number then break end
  end
  return text:find("[.e]") and text or text .. ".0"
end

local encode_value

local function encode_table(value, depth)
  if depth > MAX_DEPTH then error(("cannot write JSON nested more than %d deep"):format(MAX_DEPTH), 0) end
  local items, keys, is_array = {}, {}, M.is_array(value)
  for key in pairs(value) do
    if not (is_array and math.type(key) == "integer" or not is_array and type(key) == "string") then
      error(("JSON cannot hold the key %s here"):format(key), 0)
    end
    keys[#keys + 1] = key
  end
  if is_array then
    for index = 1, #keys do items[index] = encode_value(value[index], depth) end
    return "[" .. table.concat(items, ",") .. "]"
  end
  table.sort(keys)
  for index, key in ipairs(keys) do items[index] = encode_string(key) .. ":" .. encode_value(value[key], depth) end
  return "{" .. table.concat(items, ",") .. "}"
end

function encode_value(value, depth)
  local kind = math.type(value) or type(value)
  if value == M.null or kind == "boolean" or kind == "integer" then return tostring(value) end
  if kind == "float" then return encode_float(value) end
  if kind == "string" then return encode_string(value) end
  if kind == "table" then return encode_table(value, depth + 1) end
  error(("JSON cannot hold a %s value"):format(kind), 0)
end

---Compact text with sorted keys. Raises for a value that JSON cannot hold.
---@param value any
---@return string
function M.encode(value)
  return encode_value(value, 0)
end

return M
