-- The Lua values that a recording depends on. They are part of its steps, so a replay first makes sure that none
-- has been given another value.
--
-- They are found by following the function's upvalues, and the fields that its code names, before it runs. One that
-- the function changes itself is refused if the code depends on it, and else, like a count of calls, left alone.
local bytecode = require "kiln.graph.bytecode"
local core = require "kiln.core.tensor"
local listing = require "kiln.graph.listing"
local modules = require "kiln.load.module"
local replay = require "kiln.core.replay"
local templates = require "kiln.graph.templates"

local M = {}

-- The most fields that are looked at in one table, and in all; and the longest list of plain values to guard.
local TABLE_FIELDS, ALL_FIELDS, LIST_LENGTH = 4096, 1 << 16, 256

local LIBRARIES = { "kiln", "string", "table", "math", "io", "os", "coroutine", "debug", "utf8", "package" }

---An upvalue or a field, as an entry of PLAN_GUARDS: its function or table, its index or key, and its value.
---@class kiln.Link
---@field name string
---@field is_named boolean the code leads here by name, and not only by looping over a table
---@field [integer] any

---@class kiln.Survey
---@field links kiln.Link[]
---@field tensors table<kiln.Tensor, true>
---@field names table<any, string> the first path to each value
---@field tables { value: table, is_named: boolean, length: integer, done: table<any, true> }[]
---@field mentioned table<any, true> the strings in the code of the functions so far
---@field read table<any, true> the keys of the fields, and the ids of the upvalues, that they depend on
---@field functions integer how many they are
---@field generator string the state of math.random
---@field fields integer how many have been looked at

---@param prefix string
---@param key any
---@return string
local function name_of_field(prefix, key)
  if type(key) ~= "string" then return ("%s[%s]"):format(prefix, math.type(key) and key or "?") end
  return prefix == "" and key or prefix .. "." .. key
end

local visit

---@param survey kiln.Survey
---@param fn function
local function visit_function(survey, fn)
  local info = debug.getinfo(fn, "Su")
  if info.what ~= "C" and listing.is_kilns(info) then return end
  local is_read = info.what ~= "C" and bytecode.find_dependences(fn, survey.mentioned, survey.read) or {}
  survey.functions = survey.functions + 1
  for index = 1, info.nups do
    local name, value = debug.getupvalue(fn, index)
    if is_read[index] then survey.read[debug.upvalueid(fn, index)] = true end
    if info.what ~= "C" and name ~= "_ENV" then
      survey.links[#survey.links + 1] = { fn, index, value, name = name, is_named = true }
    end
    if info.what ~= "C" or type(value) == "function" then visit(survey, value, name, true) end
  end
end

---@param survey kiln.Survey
---@param value any
---@param name string
---@param is_named boolean
function visit(survey, value, name, is_named)
  local kind = type(value)
  if kind ~= "table" and kind ~= "function" and kind ~= "userdata" or survey.names[value] then return end
  if kind == "function" and not is_named then return end
  survey.names[value] = name
  if core.is_tensor(value) then
    survey.tensors[value] = true
  elseif kind == "function" then
    visit_function(survey, value)
  elseif kind == "table" then
    survey.tables[#survey.tables + 1] = { value = value, is_named = is_named, length = rawlen(value), done = {} }
    local class = debug.getmetatable(value)
    if class and is_named and not modules.record_of(value) then
      visit(survey, rawget(class, "__index"), name, true)
      visit(survey, rawget(class, "__call"), name, true)
    end
  end
end

---Follows the fields that have not been followed yet.
---@param survey kiln.Survey
---@param entry table one of `survey.tables`
local function follow_fields(survey, entry)
  local holder, count = entry.value, 0
  local prefix = survey.names[holder] == "_ENV" and "" or survey.names[holder]
  local is_short_list = entry.is_named and rawlen(holder) <= LIST_LENGTH
  for key, value in next, holder do
    count = count + 1
    if count > TABLE_FIELDS or survey.fields > ALL_FIELDS then break end
    local is_named = not entry.done[key] and (survey.mentioned[key] or is_short_list and math.type(key) == "integer")
    local may_hold_tensors = prefix ~= "" and (type(value) == "table" or core.is_tensor(value))
    if not entry.done[key] and (is_named or may_hold_tensors) then
      entry.done[key], survey.fields = true, survey.fields + 1
      local name = name_of_field(prefix, key)
      if type(value) ~= "function" and not modules.record_of(holder) then
        survey.links[#survey.links + 1] = { holder, key, value, name = name, is_named = is_named }
      end
      visit(survey, value, name, is_named)
    end
  end
end

---@return string
local function state_of_generator()
  local library = (debug.getregistry()._LOADED or {}).math
  local random = library and rawget(library, "random")
  return type(random) == "function" and replay.bytes_of(select(2, debug.getupvalue(random, 1))) or ""
end

---Looks at what a function can reach, before it runs.
---@param fn function
---@return kiln.Survey
function M.survey(fn)
  local survey = {
    links = {}, tensors = {}, names = { [require "kiln"] = "kiln" }, tables = {}, mentioned = {}, read = {},
    functions = 0, fields = 0, generator = state_of_generator(),
  }
  local loaded = debug.getregistry()._LOADED or {}
  for _, name in ipairs(LIBRARIES) do survey.names[loaded[name] or name] = name end
  visit(survey, fn, "the function", true)
  repeat -- a function that is found late may name a field of a table that was found early
    local known = survey.functions
    for _, entry in ipairs(survey.tables) do follow_fields(survey, entry) end
  until survey.functions == known
  return survey
end

---@param link kiln.Link
---@return any
local function value_of(link)
  if type(link[1]) == "table" then return rawget(link[1], link[2]) end
  return (select(2, debug.getupvalue(link[1], link[2])))
end

local PLAIN = { number = true, boolean = true, string = true }

---Whether a link that the function has changed would make its next run differ. Filling a cache does not.
---@param survey kiln.Survey
---@param link kiln.Link
---@return boolean
local function steers(survey, link)
  local is_read = math.type(link[2]) ~= nil or survey.read[link[2]]
  if type(link[1]) == "function" then is_read = survey.read[debug.upvalueid(link[1], link[2])] end
  return link.is_named and is_read and (link[3] ~= nil or PLAIN[type(value_of(link))]) or false
end

---A module's constants are looked up as they are first used, and may change in a reload.
---@param survey kiln.Survey
---@param guards table[]
local function add_constants(survey, guards)
  for _, entry in ipairs(survey.tables) do
    local record = modules.record_of(entry.value)
    for key, value in next, record and record.namespace == entry.value and entry.value or {} do
      if type(value) ~= "function" and type(value) ~= "userdata" and survey.mentioned[key] then
        guards[#guards + 1] = { entry.value, key, value, name = survey.names[entry.value] .. "." .. key }
      end
    end
  end
end

---A short table that a native call was given, or whose fields the code never names, is used as a whole.
---@param survey kiln.Survey
---@param entry table one of `survey.tables`
---@param recorder kiln.Recorder
---@param guards table[]
local function add_unnamed_fields(survey, entry, recorder, guards)
  local holder, name = entry.value, survey.names[entry.value]
  if name == "_ENV" or modules.record_of(holder) then return end
  local is_given = recorder.given_tables[holder]
  local unnamed, is_whole = {}, entry.is_named
  for key, value in next, holder do
    if #unnamed > LIST_LENGTH and not is_given then return end
    is_whole = is_whole and not survey.mentioned[key]
    if not entry.done[key] and PLAIN[type(value)] then
      unnamed[#unnamed + 1] = { holder, key, value, name = name_of_field(name, key) }
    end
  end
  if not is_whole and not is_given then return end
  table.move(unnamed, 1, #unnamed, #guards + 1, guards)
  if rawlen(holder) == entry.length and not debug.getmetatable(holder) then
    guards[#guards + 1] = { holder, entry.length + 1, name = name_of_field(name, entry.length + 1) }
  end
end

---The entries of PLAN_GUARDS. A tensor's has the tensor, its address, and whether it requires gradients.
---@param survey kiln.Survey
---@param recorder kiln.Recorder
---@return table[]
function M.list(survey, recorder)
  local guards, is_used = {}, {}
  if state_of_generator() ~= survey.generator then
    error("kiln.graph: the function uses math.random, which a replay cannot do; use kiln.rand or kiln.randint", 0)
  end
  for tensor in next, survey.tensors do
    local buffer = core.storage(tensor) and recorder:find(tensor)
    if buffer then
      is_used[tensor], buffer.name = true, survey.names[tensor]
      guards[#guards + 1] = { tensor, (select(3, replay.locate(tensor))), tensor.requires_grad, name = buffer.name }
    end
  end
  for _, link in ipairs(survey.links) do
    if templates.is_same(value_of(link), link[3]) then
      if link.is_named or is_used[link[3]] then guards[#guards + 1] = link end
    elseif is_used[link[3]] or steers(survey, link) then
      error(("kiln.graph: the function assigns to '%s' and depends on it, which a replay cannot do; keep the value "
        .. "in a tensor and copy into that"):format(link.name), 0)
    end
  end
  for _, entry in ipairs(survey.tables) do add_unnamed_fields(survey, entry, recorder, guards) end
  add_constants(survey, guards)
  return guards
end

return M
