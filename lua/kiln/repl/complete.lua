-- What Tab does: commands, paths, globals, fields and methods. It runs none of the line.
local chunks = require "kiln.repl.chunks"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local path = require "kiln.util.path"

local M = {}

local WIDTH, MAX_SHOWN = 78, 200

---@param prefix string
---@return table<string, true>
---@return string typed
local function paths(prefix)
  local folder, typed = prefix:match("^(.-)([^/]*)$")
  folder = folder == "" and "./" or path.expand_home(folder)
  local names = {}
  for _, name in ipairs(file.list(folder) or {}) do
    if name:sub(1, #typed) == typed and (typed ~= "" or name:sub(1, 1) ~= ".") then
      names[name .. ((file.stat(folder .. name) or {}).is_folder and "/" or "")] = true
    end
  end
  return names, typed
end

---@param source table
---@param names table<string, true>
local function add_keys(source, names)
  for key in next, source do
    if type(key) == "string" then names[key] = true end
  end
end

---@param value any
---@param names table<string, true>
---@param depth integer
local function add_fields(value, names, depth)
  local record = modules.record_of(value or false)
  if record and record.namespace == value then
    for _, name in ipairs(record:names()) do names[name] = true end
  elseif rawequal(value, require "kiln") then
    for name in pairs(require "kiln.public") do names[name] = true end
  elseif getmetatable(value) == "kiln.builder" then
    add_fields(require("kiln.load.builder").methods, names, depth)
    add_fields(require("kiln.load.builder").FIELDS, names, depth)
  elseif type(value) == "userdata" and require("kiln").is_tensor(value) then
    for name in pairs(require("kiln.repl.help").topics()) do names[name:match("^Tensor[.:](.*)") or ""] = true end
  else
    if type(value) == "table" then add_keys(value, names) end
    local inherited = (debug.getmetatable(value) or {}).__index
    if type(inherited) == "table" and depth < 8 then add_fields(inherited, names, depth + 1) end
  end
end

---@param line string
---@return table<string, true>
---@return string typed
local function lua_names(line)
  local owner, typed = line:match("[%w_.:]*$"):gsub("^.*%.%.", ""):match("^(.-)([%w_]*)$")
  local names = {}
  if owner == "" then
    for _, source in ipairs({ _G, chunks.locals, chunks.KEYWORDS, require("kiln.repl.globals").all() }) do
      add_keys(source, names)
    end
  else
    local value = chunks.value(owner:match("^[%w_]*"))
    for field in owner:gmatch("[.:]([%w_]+)") do value = value[field] end
    add_fields(value, names, 0)
  end
  for name in pairs(names) do
    if not name:find("^[%a_][%w_]*$") or name:find("^__") and typed == "" then names[name] = nil end
  end
  return names, typed
end

---@param line string
---@return table<string, any>
---@return string typed
local function candidates(line)
  local command, argument = line:match("^%s*%.(%a+)%s+(.*)")
  if line:find("^%s*%.%a*$") then return require("kiln.repl.commands").all, line:match("%a*$") end
  if command == "load" or command == "save" then return paths(argument) end
  if command == "help" and not argument:find("^kiln%.") then return require("kiln.repl.help").topics(), argument end
  local quoted = line:gsub("\\.", "\0\0"):gsub('%b""', ""):gsub("%b''", ""):match("[\"'](.*)")
  if quoted then return paths(quoted) end
  return lua_names(line)
end

---@param names string[]
---@return string
local function in_columns(names)
  local widest, cells = 0, {}
  for _, name in ipairs(names) do widest = math.max(widest, #name + 2) end
  local across = math.max(1, WIDTH // widest)
  for index = 1, math.min(#names, MAX_SHOWN) do
    local ends_row = index % across == 0 or index == #names
    cells[index] = names[index] .. (ends_row and "\n" or (" "):rep(widest - #names[index]))
  end
  if #names > MAX_SHOWN then cells[#cells + 1] = ("and %d more"):format(#names - MAX_SHOWN) end
  return (table.concat(cells):gsub("\n$", ""))
end

---@param line string
---@return string addition what every match goes on with
---@return string[] matches sorted
function M.match(line)
  local names, typed = candidates(line)
  local matches = {}
  for _, name in ipairs(list.keys(names)) do
    if name:sub(1, #typed) == typed then matches[#matches + 1] = name end
  end
  if not matches[1] then return "", matches end
  -- The matches are sorted, so what the first and the last share, all do. It may not end inside a UTF-8 character.
  local first, last, length = matches[1], matches[#matches], #typed
  while length < #first and first:byte(length + 1) == last:byte(length + 1) do length = length + 1 end
  while length > #typed and (first:byte(length + 1) or 0) & 0xC0 == 0x80 do length = length - 1 end
  return first:sub(#typed + 1, length), matches
end

---@type kiln.Completer
function M.complete(line, is_pasted)
  if is_pasted or not line:find("%S") then return "  " end
  local addition, matches = M.match(line)
  if addition == "" and matches[2] then return "", in_columns(matches) end
  return matches[1] and addition
end

return M
