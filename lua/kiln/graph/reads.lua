-- What a function reads of the Lua values around it, while it is recorded. src/bind/replay/trace.c reports each read,
-- write and call of a script's code to the methods here.
--
-- Every note is held weakly by the table or function that it is about. So once the function has returned, a collection
-- drops the notes on what it made for itself, and those that remain are about what its next run would read again.
local bytecode = require "kiln.util.bytecode"
local callees = require "kiln.graph.callees"
local core = require "kiln.core.tensor"
local modules = require "kiln.load.module"
local templates = require "kiln.graph.templates"

---An upvalue or a field.
---@class kiln.Cell
---@field value any what it held when the function first read it
---@field uses integer how often it has been read, other than to count it up or down
---@field is_read boolean?
---@field is_overwritten boolean? it was written before any read, so its earlier value does not matter

---@class kiln.TableNotes
---@field cells table<any, kiln.Cell> with weak keys, since the table itself may have those
---@field length integer?
---@field class { metatable: table? }? once it matters
---@field snapshot table? its entries, if they were all read. It answers for every later read too
---@field is_read_deeply boolean?

---@class kiln.Reads
---@field recorder kiln.Recorder
---@field tables table<table, kiln.TableNotes>
---@field closures table<function, kiln.Cell[]> by the upvalue's index
---@field shared_cells table<lightuserdata, kiln.Cell> the same cells, by the upvalue's id
---@field constants table<table, table<any, true>> the names that were read from each module
---@field tensors table<kiln.Tensor, true>
---@field iterators table<any, true> the coroutines and iterators that the function has drawn on
---@field required table<string, true> the modules that it has asked `require` for
---@field names table<any, string> the first path to each value
---@field strings table<function, table<integer, string>> the constants of each function's code
---@field last_read kiln.Cell?
local Reads = {}
Reads.__index = Reads

local PLAIN = { ["nil"] = true, number = true, boolean = true, string = true }

-- Lua itself gives up on a chain of __index tables at this length.
local LONGEST_CHAIN = 2000

-- Lua looks for these with no read that shows, and goes on without them, so it also matters that a class lacks them.
local OPTIONAL_EVENTS = { "__newindex", "__len", "__pairs", "__tostring", "__name", "__metatable" }

local WEAK = { k = { __mode = "k" }, v = { __mode = "v" } }

local function weak(mode) return setmetatable({}, WEAK[mode]) end

---@param recorder kiln.Recorder
---@return kiln.Reads
function Reads.new(recorder)
  local function read_strings(strings, fn)
    strings[fn] = bytecode.find_strings(fn)
    return strings[fn]
  end
  return setmetatable({
    recorder = recorder, tables = weak "k", closures = weak "k", shared_cells = weak "v", constants = weak "k",
    tensors = weak "k", iterators = weak "k", required = {}, names = weak "k",
    strings = setmetatable({}, { __mode = "k", __index = read_strings }),
  }, Reads)
end

---@param value any
---@return string
function Reads:name_of(value)
  return self.names[value] or ("a %s"):format(type(value))
end

---@param holder table
---@param key any
---@return string
function Reads:name_of_field(holder, key)
  if type(key) == "string" and self.names[holder] == "_ENV" then return key end
  return templates.name_of_field(self:name_of(holder), key)
end

---Kiln's own tables fill as they are used, which changes no result.
---@param holder table
---@return boolean
local function is_kilns(holder)
  local class = getmetatable(holder)
  return type(class) == "string" and class:find("^kiln%.") ~= nil or rawequal(holder, require "kiln")
end

---@param holder table
---@return kiln.TableNotes
function Reads:notes_on(holder)
  local notes = self.tables[holder] or { cells = weak "k" }
  self.tables[holder] = notes
  return notes
end

---The function has got hold of a value that is not plain.
---@param value any
---@param name string
function Reads:meet(value, name)
  self.names[value] = name
  if core.is_tensor(value) then self.tensors[value] = true end
  if type(value) == "table" and debug.getmetatable(value) then self:read_class(value) end
end

---@param cell kiln.Cell
---@param value any what it holds
function Reads:read_cell(cell, value)
  if not cell.is_read then cell.is_read, cell.value = true, value end
  cell.uses, self.last_read = cell.uses + 1, cell
end

---@param cell kiln.Cell
---@param is_update boolean the value is the last one read, with some arithmetic done to it
function Reads:write_cell(cell, is_update)
  if not cell.is_read then cell.is_overwritten = true end
  if is_update and cell == self.last_read then cell.uses = cell.uses - 1 end
end

---@param holder table
---@param key any
---@return kiln.Cell
function Reads:cell_of_field(holder, key)
  local cells = self:notes_on(holder).cells
  cells[key] = cells[key] or { uses = 0 }
  return cells[key]
end

---As rawget.
---@param holder table
---@param key any
---@return any
function Reads:read_raw(holder, key)
  if key == nil or key ~= key then return nil end
  local value = rawget(holder, key)
  if not (PLAIN[type(value)] or self.names[value]) then self:meet(value, self:name_of_field(holder, key)) end
  local notes = self:notes_on(holder)
  if notes.cells[key] or not notes.snapshot then self:read_cell(self:cell_of_field(holder, key), value) end
  return value
end

---Lua may call these with no read that shows.
---@param metatable table?
---@param owner string
function Reads:read_metamethods(metatable, owner)
  if not metatable then return end
  self.names[metatable] = self.names[metatable] or ("getmetatable(%s)"):format(owner)
  for event in next, metatable do
    if type(event) == "string" and event:find("^__") and event ~= "__index" then self:read_raw(metatable, event) end
  end
  for _, event in ipairs(OPTIONAL_EVENTS) do self:read_raw(metatable, event) end
end

---@param holder table
---@return table? metatable
function Reads:read_class(holder)
  if is_kilns(holder) then return nil end
  local notes, metatable = self:notes_on(holder), debug.getmetatable(holder)
  if not notes.class then
    notes.class = { metatable = metatable }
    self:read_metamethods(metatable, self:name_of(holder))
  end
  return metatable
end

---@param holder table
---@return any fallback where a key that it lacks is looked up
function Reads:read_fallback(holder)
  local metatable = self:read_class(holder)
  local fallback = metatable and rawget(metatable, "__index")
  if type(fallback) == "table" and not self.names[fallback] then self:meet(fallback, self:name_of(holder)) end
  return metatable and self:read_raw(metatable, "__index")
end

---As `next` does in a loop.
---@param holder any
function Reads:read_entries(holder)
  if type(holder) ~= "table" or is_kilns(holder) or self:notes_on(holder).snapshot then return end
  local snapshot = {}
  self:notes_on(holder).snapshot = snapshot
  for key, value in next, holder do
    snapshot[key] = value
    if not (PLAIN[type(key)] or self.names[key]) then self:meet(key, "a key of " .. self:name_of(holder)) end
    if not (PLAIN[type(value)] or self.names[value]) then self:meet(value, self:name_of_field(holder, key)) end
  end
end

---For code that cannot be followed, and may look up any key.
---@param holder any
function Reads:read_any_field(holder)
  for _ = 1, LONGEST_CHAIN do
    if type(holder) ~= "table" then return end
    self:read_entries(holder)
    holder = self:read_fallback(holder)
  end
end

---Likewise, in the tables inside it too.
---@param value any
function Reads:read_deeply(value)
  local pending = { value }
  while #pending > 0 do
    local holder = table.remove(pending)
    local is_data = type(holder) == "table" and not (is_kilns(holder) or modules.record_of(holder))
    if is_data and not self:notes_on(holder).is_read_deeply then
      self:notes_on(holder).is_read_deeply = true
      self:read_any_field(holder)
      for _, item in next, holder do
        if type(item) == "table" then pending[#pending + 1] = item end
      end
    end
  end
end

-- The events of the trace.

---Each upvalue gets its cell from the first function to run that has it. So one that a short-lived closure reads is
---also noted on the function that made the closure.
---@param fn function
function Reads:enter(fn)
  if self.closures[fn] then return end
  local cells = {}
  for index = 1, debug.getinfo(fn, "u").nups do
    local id = debug.upvalueid(fn, index)
    cells[index] = self.shared_cells[id] or { uses = 0 }
    self.shared_cells[id] = cells[index]
  end
  self.closures[fn] = cells
end

function Reads:read_upvalue(fn, index)
  self:enter(fn) -- a coroutine from an earlier recording resumes in its midst
  local name, value = debug.getupvalue(fn, index)
  local last_read = self.last_read
  if not (PLAIN[type(value)] or self.names[value]) then self:meet(value, name) end
  self:read_cell(self.closures[fn][index], value)
  if type(value) == "table" then self.last_read = last_read end -- it is on the way to the field that is written
end

function Reads:write_upvalue(fn, index, is_update)
  self:enter(fn)
  self:write_cell(self.closures[fn][index], is_update)
end

function Reads:read_field(holder, key)
  self.last_read = nil
  if type(holder) == "string" then holder = rawget(debug.getmetatable(holder) or {}, "__index") end
  for _ = 1, LONGEST_CHAIN do
    if type(holder) ~= "table" or key == nil or key ~= key then return end
    if getmetatable(holder) == "kiln.module" then
      self.constants[holder] = self.constants[holder] or {}
      self.constants[holder][key] = true
    end
    if is_kilns(holder) or self:read_raw(holder, key) ~= nil then return end
    holder = self:read_fallback(holder)
  end
end

function Reads:write_field(holder, key, is_update)
  if type(holder) ~= "table" or key == nil or key ~= key or is_kilns(holder) then return end
  local metatable = rawget(holder, key) == nil and debug.getmetatable(holder)
  if metatable and rawget(metatable, "__newindex") then return end
  self:write_cell(self:cell_of_field(holder, key), is_update)
end

function Reads:read_length(holder)
  if type(holder) ~= "table" or is_kilns(holder) then return end
  local notes = self:notes_on(holder)
  if not notes.snapshot then notes.length = notes.length or rawlen(holder) end
  self:read_class(holder)
end

---An operator looks for its metamethod in each operand's class.
function Reads:read_operator(event, left, right)
  for _, operand in ipairs { left, right } do
    local metatable = type(operand) == "table" and self:read_class(operand)
    if metatable then self:read_raw(metatable, event) end
  end
end

Reads.call = callees.note_call

return Reads
