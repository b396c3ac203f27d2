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

-- The most fields that are looked at in one table, and in all; and the longest list whose items are followed at once.
local TABLE_FIELDS, ALL_FIELDS, LIST_LENGTH = 4096, 1 << 16, 256

local PLAIN = { number = true, boolean = true, string = true }
local LIBRARIES = { "kiln", "string", "table", "math", "io", "os", "coroutine", "debug", "utf8", "package" }

---An upvalue or a field, as an entry of PLAN_GUARDS: its function or table, its index or key, and its value.
---@class kiln.Link
---@field name string
---@field is_named boolean the code leads here by name, and not only by looping over a table
---@field [integer] any

---@class kiln.SurveyedTable
---@field value table
---@field is_named boolean
---@field is_whole boolean? the code names none of its fields, so it may use any
---@field length integer
---@field before table its fields then, if it is named
---@field done table<any, boolean> those that have been followed, and whether by name

---@class kiln.Survey
---@field links kiln.Link[]
---@field tensors table<kiln.Tensor, true>
---@field names table<any, string> the first path to each value
---@field tables kiln.SurveyedTable[]
---@field entries table<table, kiln.SurveyedTable> the same, by value
---@field sources table<any, string> the names of the iterators, coroutines and files that the code may draw on
---@field globals table<string, true> those that the code uses
---@field updated table<string, true> the keys of the fields that it counts up or down
---@field mentioned table<any, true> the strings in the code of the functions so far
---@field read table<any, true> the keys of the fields, and the ids of the upvalues, that they depend on
---@field finds integer grows with each discovery that may lead to more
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
  if info.what == "C" then survey.sources[fn] = survey.names[fn] end
  local is_read = info.what == "C" and {}
    or bytecode.find_dependences(fn, survey.mentioned, survey.read, survey.updated)
  survey.finds = survey.finds + 1
  for index = 1, info.nups do
    local name, value = debug.getupvalue(fn, index)
    if name == "_ENV" then
      for global in next, bytecode.find_globals(fn, index) do survey.globals[global] = true end
    end
    if is_read[index] then survey.read[debug.upvalueid(fn, index)] = true end
    if info.what ~= "C" and name ~= "_ENV" then
      survey.links[#survey.links + 1] = { fn, index, value, name = name, is_named = true }
    end
    if info.what ~= "C" or type(value) == "function" then visit(survey, value, name, true) end
  end
end

---@param survey kiln.Survey
---@param class table? a metatable
---@param name string
local function visit_metamethods(survey, class, name)
  for event, handler in next, class or {} do
    if type(event) == "string" and event:find("^__") and event ~= "__gc" and type(handler) ~= "string" then
      visit(survey, handler, name, true)
    end
  end
end

---@param survey kiln.Survey
---@param holder table
---@param is_named boolean
local function visit_table(survey, holder, is_named)
  local entry = survey.entries[holder]
  if not entry then
    entry = { value = holder, is_named = false, length = rawlen(holder), before = {}, done = {} }
    survey.entries[holder], survey.tables[#survey.tables + 1] = entry, entry
  end
  if entry.is_named or not is_named then return end
  entry.is_named, survey.finds = true, survey.finds + 1
  for key, value in next, holder do entry.before[key] = value end
  if not modules.record_of(holder) then visit_metamethods(survey, debug.getmetatable(holder), survey.names[holder]) end
end

---@param survey kiln.Survey
---@param value any
---@param name string
---@param is_named boolean
function visit(survey, value, name, is_named)
  local kind = type(value)
  if kind == "string" and is_named and not survey.read[value] then -- it may serve as a key
    survey.mentioned[value], survey.read[value], survey.finds = true, true, survey.finds + 1
  end
  if value == nil or PLAIN[kind] or kind == "function" and not is_named then return end
  if survey.names[value] and not survey.entries[value] then return end
  survey.names[value] = survey.names[value] or name
  if core.is_tensor(value) then
    survey.tensors[value] = true
  elseif kind == "function" then
    visit_function(survey, value)
  elseif kind == "table" then
    visit_table(survey, value, is_named)
  else
    survey.sources[value] = name
  end
end

---@param survey kiln.Survey
---@param entry kiln.SurveyedTable
---@param key any
---@param is_named boolean
local function follow_field(survey, entry, key, is_named)
  local holder, value = entry.value, rawget(entry.value, key)
  if value == nil or entry.done[key] or entry.done[key] == is_named then return end
  local prefix = survey.names[holder] == "_ENV" and "" or survey.names[holder]
  if not is_named and (prefix == "" or type(value) ~= "table" and not core.is_tensor(value)) then return end
  entry.done[key], survey.fields = is_named, survey.fields + 1
  local name, record = name_of_field(prefix, key), modules.record_of(holder)
  if not record or record.namespace ~= holder and type(value) ~= "function" then -- a reload replaces the others
    survey.links[#survey.links + 1] = { holder, key, value, name = name, is_named = is_named }
  end
  visit(survey, value, name, is_named)
end

---Follows the fields that have not been followed yet.
---@param survey kiln.Survey
---@param entry kiln.SurveyedTable
local function follow_fields(survey, entry)
  local holder, keys, count = entry.value, {}, 0
  local is_short_list = entry.is_named and rawlen(holder) <= LIST_LENGTH
  for key, value in next, holder do
    count = count + 1
    local has_room = count <= TABLE_FIELDS and survey.fields <= ALL_FIELDS
    if survey.mentioned[key] or is_short_list and math.type(key) == "integer" then
      keys[key] = true
    elseif has_room and not PLAIN[type(value)] then
      keys[key] = entry.is_whole or false
    elseif not (has_room or entry.is_named) then
      break
    end
  end
  for key, is_named in next, keys do follow_field(survey, entry, key, is_named) end
end

---Once nothing more is found by name: the tables whose fields the code can only loop over, or compute the keys of.
---@param survey kiln.Survey
local function mark_whole_tables(survey)
  for _, entry in ipairs(survey.tables) do
    local is_plain = survey.names[entry.value] ~= "_ENV" and not modules.record_of(entry.value)
    if entry.is_named and entry.is_whole == nil and is_plain then
      entry.is_whole, survey.finds = true, survey.finds + 1
      for key in next, entry.value do entry.is_whole = entry.is_whole and not survey.mentioned[key] end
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
---@param arguments table from table.pack; a replay compares those, but not what their functions use
---@return kiln.Survey
function M.survey(fn, arguments)
  local survey = {
    links = {}, tensors = {}, names = { [require "kiln"] = "kiln" }, tables = {}, entries = {}, sources = {},
    mentioned = {}, read = {}, globals = {}, updated = {}, finds = 0, fields = 0, generator = state_of_generator(),
  }
  local loaded, given = debug.getregistry()._LOADED or {}, {}
  for _, name in ipairs(LIBRARIES) do survey.names[loaded[name] or name] = name end
  visit(survey, fn, "the function", true)
  templates.map_list(arguments, "argument", function(value, name)
    if not core.is_tensor(value) then visit(survey, value, name, true) end
  end, given)
  for holder in next, given do visit_metamethods(survey, debug.getmetatable(holder), "an argument's class") end
  repeat -- a function that is found late may name a field of a table that was found early
    local known = survey.finds
    for name, module in next, survey.globals.require and loaded or {} do
      if survey.mentioned[name] and not name:find("^kiln%.") then visit(survey, module, name, true) end
    end
    for _, entry in ipairs(survey.tables) do follow_fields(survey, entry) end
    if survey.finds == known then mark_whole_tables(survey) end
  until survey.finds == known
  return survey
end

---@param link kiln.Link
---@return any
local function value_of(link)
  if type(link[1]) == "table" then return rawget(link[1], link[2]) end
  return (select(2, debug.getupvalue(link[1], link[2])))
end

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

---@param name string
local function refuse_assignment(name)
  error(("kiln.graph: the function assigns to '%s' and depends on it, which a replay cannot do; keep the value "
    .. "in a tensor and copy into that"):format(name), 0)
end

---Raises if a field that the function has added would make its next run differ: a flag, a count or a list's item.
---@param survey kiln.Survey
---@param entry kiln.SurveyedTable
---@param prefix string
local function check_new_fields(survey, entry, prefix)
  for key, value in next, entry.value do
    if entry.before[key] == nil and PLAIN[type(value)] and (survey.read[key] or key == entry.length + 1) then
      refuse_assignment(name_of_field(prefix, key))
    end
    for field in next, entry.before[key] == nil and type(value) == "table" and survey.updated or {} do
      if survey.read[field] and rawget(value, field) then
        refuse_assignment(name_of_field(name_of_field(prefix, key), field))
      end
    end
  end
end

---What the links leave out: a table's metatable, the keys that it must not gain, and the plain values that the code
---may use without naming them. A key that has other guards, or needs none, has the snapshot itself for its value.
---@param survey kiln.Survey
---@param entry kiln.SurveyedTable
---@param is_given boolean a native call has got it
---@param is_used table<kiln.Tensor, true>
---@return table guard
local function guard_table(survey, entry, is_given, is_used)
  local holder, snapshot, count, has_tensors = entry.value, {}, 0, false
  local is_global = survey.names[holder] == "_ENV"
  local forbidden = is_global and not survey.globals._G and survey.globals or survey.mentioned
  for key, value in next, holder do
    local may_be_used = is_given or entry.is_whole or entry.is_named and math.type(key) == "integer"
    local is_old = entry.before[key] ~= nil or not entry.is_named
    snapshot[key], has_tensors = snapshot, has_tensors or is_used[value]
    if may_be_used and is_old and PLAIN[type(value)] and entry.done[key] == nil then
      if entry.is_named and not templates.is_same(entry.before[key], value) then
        refuse_assignment(name_of_field(survey.names[holder], key))
      end
      snapshot[key], count = value, count + 1
    end
  end
  local is_closed = not is_global and (is_given or has_tensors and (survey.globals.pairs or survey.globals.next))
  return {
    holder, snapshot, nil, count, is_closed and true or forbidden, rawlen(holder) + 1, debug.getmetatable(holder),
    name = survey.names[holder],
  }
end

---@param survey kiln.Survey
---@param holder table of globals
---@return boolean
local function lacks_a_global(survey, holder)
  for name in next, survey.globals do
    if rawget(holder, name) == nil then return true end
  end
  return false
end

---@param survey kiln.Survey
---@param recorder kiln.Recorder
---@param is_used table<kiln.Tensor, true>
---@param guards table[]
local function add_tables(survey, recorder, is_used, guards)
  for _, entry in ipairs(survey.tables) do
    local holder = entry.value
    local is_global, is_given = survey.names[holder] == "_ENV", recorder.given_tables[holder] or false
    if (entry.is_named or is_given) and not modules.record_of(holder) then
      if entry.is_named then check_new_fields(survey, entry, is_global and "" or survey.names[holder]) end
      if not is_global or survey.globals._G or lacks_a_global(survey, holder) then
        guards[#guards + 1] = guard_table(survey, entry, is_given, is_used)
      end
    end
  end
end

---Which field has failed a guard from `guard_table`.
---@param guard table
---@return string
function M.name_change(guard)
  local holder, snapshot, _, _, forbidden, next_index = table.unpack(guard, 1, 6)
  local prefix = guard.name == "_ENV" and "" or guard.name
  for key, value in next, snapshot do
    if not (rawequal(value, snapshot) or templates.is_same(value, rawget(holder, key))) then
      return name_of_field(prefix, key)
    end
  end
  for key in next, holder do
    if snapshot[key] == nil and (forbidden == true or forbidden[key] or key == next_index) then
      return name_of_field(prefix, key)
    end
  end
  return ("getmetatable(%s)"):format(guard.name)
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
      refuse_assignment(link.name)
    end
  end
  add_tables(survey, recorder, is_used, guards)
  add_constants(survey, guards)
  return guards
end

return M
